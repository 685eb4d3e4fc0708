// Finds a GGUF model's parts, and checks that they belong together.
#include "compiler/weights/gguf.h"

#include "compiler/weights/gguf_types.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PART_ENDING "-00000-of-00000.gguf" // where a 0 stands for any digit

enum { MAX_PARTS = 512 };

bool gguf_is_file(const char *path) {
  WeightFile file;
  Error ignored;
  bool is_gguf = weight_file_open(path, &file, &ignored) && weight_file_starts_with(&file, "GGUF");
  weight_file_close(&file);
  return is_gguf;
}

unsigned gguf_part_number(const char *name) {
  if (strlen(name) < strlen(PART_ENDING)) return 0;
  const char *ending = name + strlen(name) - strlen(PART_ENDING);
  for (size_t i = 0; ending[i]; i++)
    if (PART_ENDING[i] == '0' ? !strchr("0123456789", ending[i]) : ending[i] != PART_ENDING[i]) return 0;
  return (unsigned)strtoul(ending + 1, NULL, 10);
}

static json_int_t integer(const GgufHeader *header, const char *key) {
  return json_integer_value(json_object_get(header->metadata, key));
}

static bool check_entry(const GgufEntry *entry, uint64_t file_size, Error *error) {
  const GgufType *type;
  if (!gguf_find_type(entry->type, &type, error)) return false;
  if (entry->columns % type->block_weights)
    return fail(error, "its rows of %" PRIu64 " are not whole blocks of %s", entry->columns, type->name);
  uint64_t size = entry->rows * (entry->columns / type->block_weights * type->block_bytes);
  return (entry->offset <= file_size && size <= file_size - entry->offset) ||
         fail(error, "it ends past the end of the file, which is truncated");
}

static bool read_part(Checkpoint *checkpoint, const char *name, GgufHeader *header, Error *error) {
  const char *path = checkpoint_listed_file(checkpoint, NULL, name, error);
  if (!path || !gguf_read_header(checkpoint->job, path, header, error)) return false;
  for (size_t i = 0; i < header->entries.count; i++)
    if (!check_entry(&header->entries.items[i], header->file_size, error))
      return fail_within(error, "%s: tensor %.200s", path, header->entries.items[i].name);
  return true;
}

static bool read_parts(Checkpoint *checkpoint, const char *name, GgufHeader named, Gguf *gguf, Error *error) {
  Arena *arena = &checkpoint->job->arena;
  json_int_t count = integer(&named, "split.count"), tensors = 0;
  if (count > MAX_PARTS) return fail(error, "%s: a model may have at most %d parts", named.path, MAX_PARTS);
  if (!gguf_part_number(name))
    return fail(error, "%s is one of %lld parts, which must be named like NAME-00001-of-%05lld.gguf",
                named.path, count, count);
  int stem = (int)(strlen(name) - strlen(PART_ENDING));
  for (json_int_t i = 0; i < count; i++) {
    const char *part_name = arena_format(arena, "%.*s-%05lld-of-%05lld.gguf", stem, name, i + 1, count);
    GgufHeader part = named;
    if (strcmp(part_name, name) && !read_part(checkpoint, part_name, &part, error)) return false;
    if (integer(&part, "split.no") != i || integer(&part, "split.count") != count)
      return fail(error, "%s is not part %lld of %lld, as its name says", part.path, i + 1, count);
    PUSH(arena, gguf->parts, part);
    tensors += (json_int_t)part.entries.count;
  }
  json_int_t stated = integer(&named, "split.tensors.count");
  return tensors == stated ||
         fail(error, "%s: the parts hold %lld tensors, and should hold %lld", named.path, tensors, stated);
}

Gguf *gguf_open(Checkpoint *checkpoint, const char *name, Error *error) {
  Job *job = checkpoint->job;
  Gguf *gguf = NEW(&job->arena, Gguf, 1);
  GgufHeader named = {0};
  if (!read_part(checkpoint, name, &named, error)) return NULL;
  if (integer(&named, "split.count") <= 1)
    PUSH(&job->arena, gguf->parts, named);
  else if (!read_parts(checkpoint, name, named, gguf, error))
    return NULL;
  gguf->path = gguf->parts.items[0].path;
  gguf->metadata = gguf->parts.items[0].metadata;
  return gguf_describe(job, gguf, error) || fail_within(error, "%s", gguf->path) ? gguf : NULL;
}

const GgufEntry *gguf_find_entry(const Gguf *gguf, const char *name, const GgufHeader **part) {
  for (*part = gguf->parts.items; *part < END_OF(gguf->parts); ++*part)
    for (size_t i = 0; i < (*part)->entries.count; i++)
      if (!strcmp((*part)->entries.items[i].name, name)) return &(*part)->entries.items[i];
  return NULL;
}
