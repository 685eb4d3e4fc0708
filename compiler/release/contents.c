#include "compiler/release/contents.h"

#include "compiler/base/parallel.h"
#include "compiler/weights/file.h"
#include "runtime/embedded/core/pack.h"
#include "runtime/fetch/manifest.h"

#include <errno.h>
#include <string.h>

typedef struct {
  uint64_t offset, size;
  FetchHash hash;
} Span;

typedef struct {
  WeightFile file;
  LIST(Span) spans; // the whole pack, which takes longest to hash, and then its pieces
} Hashing;

static void cut(Arena *arena, Hashing *hashing, uint64_t from, uint64_t to) {
  for (; from < to; from += MANIFEST_MAX_PIECE)
    PUSH(arena, hashing->spans, (Span){from, smaller(to - from, (uint64_t)MANIFEST_MAX_PIECE)});
}

// NOLINTNEXTLINE(readability-non-const-parameter): a ParallelWork
static bool hash_span(void *user, size_t item, float *scratch, Error *error) {
  (void)scratch;
  Hashing *hashing = user;
  Span *span = &hashing->spans.items[item];
  return fetch_digest(hashing->file.descriptor, span->offset, span->size, FETCH_SHA256_DIGITS, span->hash) ||
         fail(error, "cannot read %s: %s", hashing->file.path, strerror(errno));
}

// Weights start a piece, so that each piece holds a whole number of those that the runtime uploads.
static bool hash_pack(Arena *arena, const ingot_pack *pack, Hashing *hashing, unsigned threads,
                      Error *error) {
  uint64_t from = 0;
  PUSH(arena, hashing->spans, (Span){0, hashing->file.size});
  for (uint32_t i = 0; i < pack->section_count; i++) {
    if (pack->sections[i].tag != PACK_SECTION_WEIGHTS && pack->sections[i].tag != PACK_SECTION_DRAFTER)
      continue;
    cut(arena, hashing, from, pack->sections[i].offset);
    from = pack->sections[i].offset;
  }
  cut(arena, hashing, from, hashing->file.size);
  return parallel_for(threads, hashing->spans.count, 0, hash_span, hashing, error);
}

static json_t *describe_pieces(const Hashing *hashing) {
  json_t *pieces = json_array();
  for (size_t i = 1; i < hashing->spans.count; i++) {
    const Span *span = &hashing->spans.items[i];
    json_array_append_new(pieces, json_pack("{sI sI ss}", "offset", (json_int_t)span->offset, "size",
                                            (json_int_t)span->size, "sha256", span->hash));
  }
  return pieces;
}

static json_t *describe_variant(const Variant *variant, uint32_t context) {
  json_t *needs = json_array(), *exclusions = json_array();
  for (uint32_t i = 0; i < variant->requirement_count; i++) {
    const PackRequirement *requirement = &variant->requirements[i];
    const char *name = variant->bytes + requirement->name;
    if (requirement->kind == PACK_REQUIRE_NOT_DRIVER)
      json_array_append_new(
          exclusions, json_pack("{sI ss}", "driver_id", (json_int_t)requirement->values[0], "reason", name));
    else
      json_array_append_new(needs, json_string(name));
  }
  uint64_t weights = variant->info.weight_bytes, session = variant_session_cost(variant, context);
  return json_pack("{ss sI sI sI sI so so}", "name", variant->info.name, "memory_bytes",
                   (json_int_t)weights + (json_int_t)session, "weight_bytes", (json_int_t)weights,
                   "session_bytes", (json_int_t)session, "bytes_per_position",
                   (json_int_t)variant->info.bytes_per_position, "requires", needs, "excludes", exclusions);
}

static json_t *describe(const ingot_pack *pack, const Hashing *hashing) {
  const ingot_pack_info *info = &pack->info;
  json_t *variants = json_array();
  for (uint32_t i = 0; i < pack->variant_count; i++)
    json_array_append_new(variants, describe_variant(&pack->variants[i], info->context));
  json_t *ceiling = info->max_context > info->context ? json_integer(info->max_context) : NULL;
  return json_pack("{so ss sI sI ss ss ss sI so* so so}", "name", json_string_nocheck(info->name), "sha256",
                   hashing->spans.items[0].hash, "size", (json_int_t)hashing->file.size, "format_version",
                   (json_int_t)info->format_version, "compiler_version", info->compiler_version, "model_type",
                   info->model_type, "quantization", info->quantization, "context_window_size",
                   (json_int_t)info->context, "max_context_window_size", ceiling, "variants", variants,
                   "pieces", describe_pieces(hashing));
}

json_t *contents_describe(Job *job, const char *path, unsigned threads, Error *error) {
  ingot_pack *pack;
  ingot_error cause;
  if (ingot_pack_open(path, NULL, &pack, &cause)) {
    fail(error, "%s", cause.message);
    return NULL;
  }
  Hashing hashing = {0};
  bool hashed =
      weight_file_open(path, &hashing.file, error) && hash_pack(&job->arena, pack, &hashing, threads, error);
  json_t *contents = hashed ? job_keep(job, describe(pack, &hashing)) : NULL;
  weight_file_close(&hashing.file);
  ingot_pack_close(pack);
  return contents;
}
