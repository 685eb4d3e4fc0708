// The file is a Header, the stop ids, each prompt's reply as a count and then ids, each sample's
// predictions, and the whole rows. Numbers are little-endian, and hashes are XXH3.
#include "compiler/gates/reference_file.h"

#include "compiler/backend/rope.h"
#include "compiler/base/numbers.h"
#include "compiler/base/output.h"
#include "compiler/base/parallel.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC "INGOTREF"

enum { VERSION = 1, ROWS_AT_ONCE = 64 };

typedef struct {
  char magic[8];
  uint32_t version, reserved;
  uint64_t checksum; // of all that follows it
  uint64_t model, set;
  uint32_t stop_count, has_stop_strings;
} Header;

typedef struct {
  const Interpreter *interpreter;
  uint64_t *hashes; // by weight
} Hashing;

static bool hash_weight(void *user, size_t index, float *rows, Error *error) {
  const Hashing *hashing = user;
  const TensorSource *source = hashing->interpreter->source;
  const Weight *weight = hashing->interpreter->graph.weights.items[index];
  for (uint32_t first = 0; first < weight->rows; first += ROWS_AT_ONCE) {
    size_t count = smaller(ROWS_AT_ONCE, weight->rows - first);
    if (!source_read(source, source_find(source, weight->name), first, count, rows, error)) return false;
    hashing->hashes[index] =
        XXH3_64bits_withSeed(rows, count * weight->columns * sizeof *rows, hashing->hashes[index]);
  }
  return true;
}

bool model_fingerprint(const Interpreter *interpreter, uint64_t *fingerprint, Error *error) {
  const Graph *graph = &interpreter->graph;
  const ModelConfig *config = graph->config;
  size_t widest = 0;
  for (size_t i = 0; i < graph->weights.count; i++) widest = larger(widest, graph->weights.items[i]->columns);
  Arena arena = {0};
  Hashing hashing = {interpreter, NEW(&arena, uint64_t, graph->weights.count)};
  bool read = parallel_for(interpreter->threads, graph->weights.count, ROWS_AT_ONCE * widest, hash_weight,
                           &hashing, error);
  const float shape[] = {config->heads, config->kv_heads, config->head_dim, (float)config->norm_epsilon};
  uint64_t hash = XXH3_64bits(shape, sizeof shape);
  hash = XXH3_64bits_withSeed(interpreter->rope, rope_table_bytes(config, interpreter->context), hash);
  *fingerprint = XXH3_64bits_withSeed(hashing.hashes, graph->weights.count * sizeof *hashing.hashes, hash);
  arena_free(&arena);
  return read;
}

static uint64_t test_set_hash(const TestSet *set) {
  uint64_t hash = set->vocabulary;
  for (size_t i = 0; i < set->samples.count; i++) {
    const Sample *sample = &set->samples.items[i];
    hash = XXH3_64bits_withSeed(sample->given.items, sample->given.count * sizeof(uint32_t), hash);
    hash = XXH3_64bits_withSeed(&sample->max_tokens, sizeof sample->max_tokens, hash);
  }
  return hash;
}

static uint64_t checksum_of(Bytes file) {
  return XXH3_64bits(file.items + offsetof(Header, model), file.count - offsetof(Header, model));
}

static size_t whole_rows_size(const TestSet *set) { return sizeof(uint16_t) * WHOLE_ROWS * set->vocabulary; }

bool reference_save(Job *job, const Reference *reference, uint64_t fingerprint, const char *path,
                    Error *error) {
  Arena *arena = &job->arena;
  const TestSet *set = reference->set;
  Stops stops = reference->stops;
  Header header = {
      MAGIC, VERSION, .model = fingerprint, test_set_hash(set), (uint32_t)stops.ids.count, stops.has_strings};
  Bytes file = {0};
  bytes_append(arena, &file, &header, sizeof header);
  bytes_append(arena, &file, stops.ids.items, stops.ids.count * sizeof(uint32_t));
  for (const Reply *reply = reference->replies; reply < reference->replies + set->prompt_count; reply++) {
    bytes_append(arena, &file, &(uint32_t){(uint32_t)reply->tokens.count}, sizeof(uint32_t));
    bytes_append(arena, &file, reply->tokens.items, reply->tokens.count * sizeof(uint32_t));
  }
  for (const Reply *reply = reference->replies; reply < reference->replies + set->samples.count; reply++)
    bytes_append(arena, &file, reply->predictions.items, reply->tokens.count * sizeof(Prediction));
  bytes_append(arena, &file, reference->whole_rows, whole_rows_size(set));
  header.checksum = checksum_of(file);
  memcpy(file.items, &header, sizeof header);
  return output_write(job, path, file.items, file.count, error);
}

// The next `size` bytes, or NULL if there are not so many.
static void *take(Bytes *rest, size_t size) {
  if (size > rest->count) return NULL;
  rest->items += size;
  rest->count -= size;
  return rest->items - size;
}

static bool ids_fit(const uint32_t *ids, size_t count, uint32_t vocabulary) {
  for (size_t i = 0; i < count; i++)
    if (ids[i] >= vocabulary) return false;
  return true;
}

static bool take_reply(Bytes *rest, const Sample *prompt, uint32_t vocabulary, Tokens *tokens) {
  const uint32_t *count = take(rest, sizeof *count);
  if (!count || !*count || *count > prompt->max_tokens) return false;
  *tokens = (Tokens){take(rest, *count * sizeof(uint32_t)), *count, *count};
  return tokens->items && ids_fit(tokens->items, tokens->count, vocabulary);
}

static bool take_predictions(Bytes *rest, uint32_t vocabulary, Reply *reply) {
  Prediction *predictions = reply->predictions.items = take(rest, reply->tokens.count * sizeof(Prediction));
  reply->predictions.count = reply->predictions.capacity = reply->tokens.count;
  for (size_t i = 0; predictions && i < reply->tokens.count; i++)
    if (!ids_fit(predictions[i].ids, LIKELIEST, vocabulary)) return false;
  return predictions;
}

static bool take_reference(Arena *arena, Bytes rest, const TestSet *set, Reference *reference) {
  const Header *header = take(&rest, sizeof *header);
  if (!header) return false;
  Tokens stops = {take(&rest, header->stop_count * sizeof(uint32_t)), header->stop_count, header->stop_count};
  *reference = reference_blank(arena, set, (Stops){stops, header->has_stop_strings});
  for (size_t i = 0; i < set->prompt_count; i++)
    if (!take_reply(&rest, &set->samples.items[i], set->vocabulary, &reference->replies[i].tokens))
      return false;
  for (size_t i = 0; i < set->samples.count; i++)
    if (!take_predictions(&rest, set->vocabulary, &reference->replies[i])) return false;
  reference->whole_rows = take(&rest, whole_rows_size(set));
  return stops.items && reference->whole_rows && !rest.count;
}

static bool has_header(Bytes file) {
  return file.count >= sizeof(Header) && !memcmp(file.items, MAGIC, strlen(MAGIC));
}

// Stops at the first block unless that has the magic, in case the path names gigabytes of something else.
static bool read_file(Arena *arena, const char *path, Bytes *bytes, Error *error) {
  FILE *file = fopen(path, "rb");
  if (!file) return fail(error, "cannot open %s: %s", path, strerror(errno));
  uint8_t block[1 << 16];
  for (size_t size; (size = fread(block, 1, sizeof block, file));) {
    bytes_append(arena, bytes, block, size);
    if (!has_header(*bytes)) break;
  }
  int cause = ferror(file) ? errno : 0;
  fclose(file);
  return !cause || fail(error, "cannot read %s: %s", path, strerror(cause));
}

bool reference_load(Job *job, const char *path, const TestSet *set, Reference *reference,
                    uint64_t *fingerprint, Error *error) {
  Bytes file = {0};
  if (!read_file(&job->arena, path, &file, error)) return false;
  if (!has_header(file)) return fail(error, "%s is not a reference that `ingotc verify` saved", path);
  Header header = *(const Header *)file.items;
  if (header.version != VERSION)
    return fail(error, "%s is a reference of version %u, and this ingotc reads version %d", path,
                header.version, VERSION);
  if (header.checksum != checksum_of(file)) return fail(error, "%s is damaged: its checksum is wrong", path);
  if (header.set != test_set_hash(set))
    return fail(error,
                "%s was saved for other prompts or text, or another tokenizer, template or context; "
                "save a new one with --save-reference",
                path);
  *fingerprint = header.model;
  return take_reference(&job->arena, file, set, reference) || fail(error, "%s is damaged", path);
}
