// The file is a Header, then the stop ids, each prompt's reply as a count and then ids, and each prompt's
// predictions. Numbers are little-endian, and hashes are XXH3.
//
// Version 2 goes on with Keys and five blobs, each a u32 size and its bytes: the source's tokenizer section,
// template section, raw prefix and stop strings, and the simulation's sketches. That ends the head. Each
// stretch of text follows as its predictions, its rows and a hash of the two.
//
// Version 1 is all head. It goes on with the windows' predictions and the spot checks' rows.
#include "compiler/gates/reference_file.h"

#include "compiler/base/numbers.h"
#include "compiler/base/output.h"

#include <errno.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC "INGOTREF"

enum { VERSION = 2 };

typedef struct {
  char magic[8];
  uint32_t version, reserved;
  uint64_t checksum;  // of the head from here on
  uint64_t head_size; // version 1 has a hash of the model here, which is not used
  uint64_t test_set;  // the hash of the short samples
  uint32_t stop_count, has_stop_strings;
} Header;

typedef struct {
  uint64_t long_sample, simulation;
} Keys;

static uint64_t checksum_of(Bytes head) {
  return XXH3_64bits(head.items + offsetof(Header, head_size), head.count - offsetof(Header, head_size));
}

static uint64_t long_sample_hash(const TestSet *set) {
  return test_set_hash(set, set->short_count, set->samples.count);
}

static size_t row_size(const TestSet *set) { return set->vocabulary * sizeof(uint16_t); }

static uint64_t stretch_checksum(const TestSet *set, const Reply *reply) {
  uint64_t hash = XXH3_64bits(reply->predictions.items, reply->tokens.count * sizeof(Prediction));
  for (size_t i = 0; i < reply->tokens.count; i++)
    hash = XXH3_64bits_withSeed(reply->rows[i], row_size(set), hash);
  return hash;
}

// Writing

static void put_blob(Arena *arena, Bytes *head, const void *data, size_t size) {
  bytes_append(arena, head, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
  if (size) bytes_append(arena, head, data, size);
}

static void put_source(Arena *arena, Bytes *head, const Reference *reference) {
  const TextProcessor *processor = &reference->processor;
  Bytes strings = {0}, sketches = {0};
  for (size_t i = 0; i < processor->stop_string_count; i++)
    bytes_append(arena, &strings, processor->stop_strings[i], strlen(processor->stop_strings[i]) + 1);
  for (size_t i = 0; reference->simulated.sketches && i < reference->set->samples.count; i++)
    bytes_append(arena, &sketches, reference->simulated.sketches[i],
                 reference->replies[i].tokens.count * sizeof(Sketch));
  bytes_append(arena, head, &(Keys){long_sample_hash(reference->set), reference->simulated.key},
               sizeof(Keys));
  put_blob(arena, head, processor->tokenizer_section, processor->tokenizer_size);
  put_blob(arena, head, processor->template_section, processor->template_size);
  put_blob(arena, head, processor->prefix, processor->prefix_count * sizeof(uint32_t));
  put_blob(arena, head, strings.items, strings.count);
  put_blob(arena, head, sketches.items, sketches.count);
}

static void write_head(const Reference *reference, FILE *file) {
  Arena arena = {0};
  const TestSet *set = reference->set;
  const Reply *end = reference->replies + set->prompt_count;
  Stops stops = reference->stops;
  Bytes head = {0};
  bytes_append(&arena, &head, NULL, sizeof(Header));
  bytes_append(&arena, &head, stops.ids.items, stops.ids.count * sizeof(uint32_t));
  for (const Reply *reply = reference->replies; reply < end; reply++) {
    bytes_append(&arena, &head, &(uint32_t){(uint32_t)reply->tokens.count}, sizeof(uint32_t));
    bytes_append(&arena, &head, reply->tokens.items, reply->tokens.count * sizeof(uint32_t));
  }
  for (const Reply *reply = reference->replies; reply < end; reply++)
    bytes_append(&arena, &head, reply->predictions.items, reply->tokens.count * sizeof(Prediction));
  put_source(&arena, &head, reference);
  Header *header = (Header *)head.items;
  *header = (Header){MAGIC,
                     VERSION,
                     .head_size = head.count,
                     test_set_hash(set, 0, set->short_count),
                     (uint32_t)stops.ids.count,
                     stops.has_strings};
  header->checksum = checksum_of(head);
  fwrite(head.items, head.count, 1, file);
  arena_free(&arena);
}

static void write_stretch(const TestSet *set, const Reply *reply, FILE *file) {
  fwrite(reply->predictions.items, sizeof(Prediction), reply->tokens.count, file);
  for (size_t i = 0; i < reply->tokens.count; i++) fwrite(reply->rows[i], row_size(set), 1, file);
  fwrite(&(uint64_t){stretch_checksum(set, reply)}, sizeof(uint64_t), 1, file);
}

static bool write_reference(void *user, FILE *file, Error *error) {
  Reference *reference = user;
  const TestSet *set = reference->set;
  write_head(reference, file);
  bool read = true;
  for (size_t first = set->prompt_count; read && first < set->samples.count && !ferror(file);) {
    Arena scratch = {0};
    size_t end = test_set_batch_end(set, first);
    read = reference->read_batch(reference, &scratch, first, end, error);
    for (; read && first < end; first++) write_stretch(set, &reference->replies[first], file);
    arena_free(&scratch);
  }
  return read;
}

bool reference_save(Job *job, Reference *reference, const char *path, Error *error) {
  return output_stream(job, path, write_reference, reference, error);
}

// Reading

typedef struct {
  Arena *arena;
  const char *path;
  FILE *file;
  Bytes rest; // of the head
} Reader;

// An aligned copy of the next `size` bytes, or NULL if there are not so many.
static void *take(Reader *reader, size_t size) {
  if (size > reader->rest.count) return NULL;
  void *copy = memcpy(arena_alloc(reader->arena, size, 1), reader->rest.items, size);
  reader->rest.items += size;
  reader->rest.count -= size;
  return copy;
}

static bool take_blob(Reader *reader, Bytes *blob) {
  const uint32_t *size = take(reader, sizeof *size);
  *blob = size ? (Bytes){take(reader, *size), *size} : (Bytes){0};
  return blob->items;
}

static bool ids_fit(const uint32_t *ids, size_t count, uint32_t vocabulary) {
  for (size_t i = 0; i < count; i++)
    if (ids[i] >= vocabulary) return false;
  return true;
}

static bool take_reply(Reader *reader, const Sample *prompt, uint32_t vocabulary, Tokens *tokens) {
  const uint32_t *count = take(reader, sizeof *count);
  if (!count || !*count || *count > prompt->max_tokens) return false;
  *tokens = (Tokens){take(reader, *count * sizeof(uint32_t)), *count, *count};
  return tokens->items && ids_fit(tokens->items, tokens->count, vocabulary);
}

static bool predictions_fit(const Reply *reply, uint32_t vocabulary) {
  for (size_t i = 0; i < reply->tokens.count; i++)
    if (!ids_fit(reply->predictions.items[i].ids, LIKELIEST, vocabulary)) return false;
  return true;
}

static bool take_predictions(Reader *reader, Reference *reference, size_t first, size_t end) {
  for (Reply *reply = reference->replies + first; reply < reference->replies + end; reply++) {
    reply->predictions.items = take(reader, reply->tokens.count * sizeof(Prediction));
    if (!reply->predictions.items || !predictions_fit(reply, reference->set->vocabulary)) return false;
  }
  return true;
}

static bool take_version_1(Reader *reader, Reference *reference) {
  const TestSet *set = reference->set;
  if (!take_predictions(reader, reference, set->prompt_count, set->short_count)) return false;
  const uint16_t *rows = take(reader, SPOT_CHECKS * row_size(set));
  Reply *window = &reference->replies[set->prompt_count];
  for (uint32_t row = 0; rows && row < window->tokens.count; row++) {
    uint32_t index = reference_spot_check(reference, set->prompt_count, row);
    if (index < SPOT_CHECKS) window->rows[row] = rows + (size_t)index * set->vocabulary;
  }
  return rows;
}

static bool take_processor(Reader *reader, TextProcessor *processor) {
  Bytes tokenizer, template, prefix, strings;
  if (!take_blob(reader, &tokenizer) || !take_blob(reader, &template) || !take_blob(reader, &prefix) ||
      !take_blob(reader, &strings) || (strings.count && strings.items[strings.count - 1]))
    return false;
  Names stops = {0};
  for (size_t at = 0; at < strings.count; at += strlen(stops.items[stops.count - 1]) + 1)
    PUSH(reader->arena, stops, (const char *)strings.items + at);
  *processor = (TextProcessor){tokenizer.items,
                               tokenizer.count,
                               template.items,
                               template.count,
                               (const uint32_t *)prefix.items,
                               prefix.count / sizeof(uint32_t),
                               stops.items,
                               stops.count};
  return processor_open(processor, &(Error){0});
}

static bool adopt_sketches(Arena *arena, Bytes blob, Reference *reference) {
  size_t count = reference->set->samples.count, total = 0;
  for (size_t i = 0; i < count; i++) total += reference->replies[i].tokens.count;
  if (blob.count != total * sizeof(Sketch)) return false;
  Sketch *next = (Sketch *)blob.items, **sketches = NEW(arena, Sketch *, count);
  for (size_t i = 0; i < count; next += reference->replies[i++].tokens.count) sketches[i] = next;
  reference->simulated.sketches = sketches;
  return true;
}

static bool read_stretch(const Reader *reader, Arena *scratch, const TestSet *set, Reply *reply) {
  size_t count = reply->tokens.count;
  uint16_t *rows = NEW(scratch, uint16_t, count * set->vocabulary);
  for (size_t i = 0; i < count; i++) reply->rows[i] = rows + i * set->vocabulary;
  reply->predictions.items = NEW(scratch, Prediction, count);
  uint64_t checksum;
  return fread(reply->predictions.items, sizeof(Prediction), count, reader->file) == count &&
         fread(rows, row_size(set), count, reader->file) == count &&
         fread(&checksum, sizeof checksum, 1, reader->file) && checksum == stretch_checksum(set, reply) &&
         predictions_fit(reply, set->vocabulary);
}

static bool fail_to_read(const Reader *reader, Error *error) {
  return ferror(reader->file) ? fail(error, "cannot read %s: %s", reader->path, strerror(errno))
                              : fail(error, "%s is damaged", reader->path);
}

static bool read_batch(Reference *reference, Arena *scratch, size_t first, size_t end, Error *error) {
  const Reader *reader = reference->reader;
  for (size_t i = first; i < end; i++)
    if (!read_stretch(reader, scratch, reference->set, &reference->replies[i]))
      return fail_to_read(reader, error);
  return true;
}

static bool take_version_2(Reader *reader, uint64_t simulation_key, Reference *reference) {
  const Keys *keys = take(reader, sizeof *keys);
  Bytes sketches;
  if (!keys || !take_processor(reader, &reference->processor) || !take_blob(reader, &sketches)) return false;
  if (keys->long_sample == long_sample_hash(reference->set))
    reference->answered = reference->set->samples.count;
  reference->read_batch = read_batch;
  reference->reader = reader;
  return !simulation_key || keys->simulation != simulation_key || !sketches.count ||
         adopt_sketches(reader->arena, sketches, reference);
}

static bool take_head(Reader *reader, const TestSet *set, uint64_t simulation_key, Reference *reference) {
  const Header *header = take(reader, sizeof *header);
  if (!header) return false;
  size_t count = header->stop_count;
  Tokens stops = {take(reader, count * sizeof(uint32_t)), count, count};
  *reference = reference_blank(reader->arena, set, (Stops){stops, header->has_stop_strings});
  for (size_t i = 0; i < set->prompt_count; i++)
    if (!take_reply(reader, &set->samples.items[i], set->vocabulary, &reference->replies[i].tokens))
      return false;
  return stops.items && take_predictions(reader, reference, 0, set->prompt_count) &&
         (header->version == 1 ? take_version_1(reader, reference)
                               : take_version_2(reader, simulation_key, reference)) &&
         !reader->rest.count;
}

// The size that the header claims is only an upper bound, so a wrong one takes no memory.
static void read_head(Arena *arena, FILE *file, const Header *header, Bytes *head) {
  uint64_t size = header->version == 1 ? UINT64_MAX : header->head_size;
  bytes_append(arena, head, header, sizeof *header);
  uint8_t block[1 << 16];
  for (size_t read = 1; read && head->count < size;) {
    read = fread(block, 1, size - head->count < sizeof block ? size - head->count : sizeof block, file);
    bytes_append(arena, head, block, read);
  }
}

bool reference_load(Job *job, const char *path, const TestSet *set, uint64_t simulation_key,
                    Reference *reference, FILE **file, Error *error) {
  if (!(*file = fopen(path, "rb"))) return fail(error, "cannot open %s: %s", path, strerror(errno));
  Reader *reader = NEW(&job->arena, Reader, 1);
  *reader = (Reader){&job->arena, path, *file};
  Header header;
  if (!fread(&header, sizeof header, 1, *file) || memcmp(header.magic, MAGIC, sizeof header.magic))
    return ferror(*file) ? fail_to_read(reader, error)
                         : fail(error, "%s is not a reference that `ingotc verify` saved", path);
  if (!header.version || header.version > VERSION)
    return fail(error, "%s is a reference of version %u, and this ingotc reads up to version %d", path,
                header.version, VERSION);
  read_head(&job->arena, *file, &header, &reader->rest);
  if (header.checksum != checksum_of(reader->rest)) return fail_to_read(reader, error);
  if (header.test_set != test_set_hash(set, 0, set->short_count))
    return fail(error,
                "%s was saved for other prompts or text, or another tokenizer, template or context; "
                "save a new one with --save-reference",
                path);
  return take_head(reader, set, simulation_key, reference) || fail_to_read(reader, error);
}
