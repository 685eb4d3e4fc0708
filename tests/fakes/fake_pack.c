#include "compiler/base/arena.h"
#include "compiler/pack/writer.h"
#include "tests/fakes/fake_device.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static size_t append_padded(Arena *arena, Bytes *bytes, const void *data, size_t size) {
  size_t offset = bytes_append(arena, bytes, data, size);
  bytes_append(arena, bytes, NULL, -bytes->count % 8);
  return offset;
}

static void add_entry(Arena *arena, Bytes *bytes, const char *key, uint32_t type, const void *value,
                      uint32_t size) {
  PackEntry entry = {type, (uint32_t)strlen(key) + 1, size};
  append_padded(arena, bytes, &entry, sizeof entry);
  append_padded(arena, bytes, key, entry.key_size);
  append_padded(arena, bytes, value, size);
}

static Bytes make_metadata(Arena *arena) {
  Bytes bytes = {0};
  add_entry(arena, &bytes, PACK_KEY_VOCABULARY_SIZE, PACK_VALUE_U32, &(uint32_t){FAKE_VOCABULARY}, 4);
  add_entry(arena, &bytes, PACK_KEY_CONTEXT, PACK_VALUE_U32, &(uint32_t){FAKE_CONTEXT}, 4);
  add_entry(arena, &bytes, PACK_KEY_TOP_P, PACK_VALUE_F32, &(float){0.5F}, 4);
  add_entry(arena, &bytes, PACK_KEY_STOP_TOKENS, PACK_VALUE_U32S, &(uint32_t){TOKEN_END}, 4);
  add_entry(arena, &bytes, PACK_KEY_STOP_STRINGS, PACK_VALUE_TEXTS, FAKE_STOP_STRING,
            sizeof FAKE_STOP_STRING);
  return bytes;
}

static uint32_t add_name(Arena *arena, Bytes *names, const char *name) {
  return (uint32_t)bytes_append(arena, names, name, strlen(name) + 1);
}

static void add_table(Arena *arena, Bytes *section, PackTableId id, const void *records, size_t size,
                      uint32_t stride) {
  PackTable table = {(uint32_t)append_padded(arena, section, records, size), (uint32_t)size / stride, stride};
  memcpy(section->items + 8 + id * sizeof table, &table, sizeof table);
}

#define ADD_TABLE(id, array) add_table(arena, &section, id, array, sizeof(array), sizeof *(array))

static Bytes make_variant(Arena *arena, bool can_rewind) {
  enum { SLOTS = 4, REPORT_SIZE = SLOTS * (sizeof(PackRound) + 3 * sizeof(uint32_t)) };
  static const uint32_t SIZES[FIELD_COUNT] = {[PACK_FIELD_TOKENS] = 4 * 16,
                                              [PACK_FIELD_COUNTS] = 4 * FAKE_VOCABULARY,
                                              [PACK_FIELD_BIAS] = 4 * FAKE_VOCABULARY,
                                              [PACK_FIELD_BANNED] = FAKE_VOCABULARY / 8,
                                              [PACK_FIELD_LOGITS] = 4 * FAKE_VOCABULARY * FAKE_SCORE_ROWS};
  PackField fields[PACK_FIELD_REPORT] = {{PACK_FIELD_REPORT, 1, 0, REPORT_SIZE}};
  uint32_t work_size = 0;
  for (uint32_t id = 1; id < PACK_FIELD_REPORT; id++) {
    fields[id] = (PackField){id, 0, work_size, SIZES[id] ? SIZES[id] : 8};
    work_size += fields[id].size;
  }
  PackBuffer buffers[] = {
      {PACK_BUFFER_WORK, .size = work_size},
      {PACK_BUFFER_REPORT, .size = REPORT_SIZE},
      can_rewind ? (PackBuffer){PACK_BUFFER_STATE, .bytes_per_position = 4}
                 : (PackBuffer){PACK_BUFFER_STATE, PACK_BUFFER_NO_REWIND, .size = 4},
  };
  Bytes names = {0};
  PackVariant header[] = {{add_name(arena, &names, "fake"), PACK_API_VULKAN, SLOTS}};
  PackKernel kernels[] = {{add_name(arena, &names, "kernel"), .code_size = 4, .binding_count = 1}};
  PackBinding bindings[] = {{.writable = 1}};
  PackStep steps[] = {{.groups = {1, 1, 1}, .bytes = 100, .bytes_per_position = 2}};
  PackProgram programs[] = {
      {add_name(arena, &names, "prefill4"), PACK_ROLE_PREFILL, 4, .step_count = 1},
      {add_name(arena, &names, "prefill16"), PACK_ROLE_PREFILL, 16, 32, .step_count = 1},
      {add_name(arena, &names, "pick"), PACK_ROLE_PICK, 1, .step_count = 1},
      {add_name(arena, &names, "resident"), PACK_ROLE_DECODE, 1, 48, .step_count = 1},
      {add_name(arena, &names, "decode"), PACK_ROLE_DECODE, 1, .step_count = 1},
      {add_name(arena, &names, "score"), PACK_ROLE_SCORE, FAKE_SCORE_ROWS, .step_count = 1},
  };

  Bytes section = {0};
  append_padded(arena, &section, &(uint32_t){PACK_TABLE_COUNT}, 4);
  append_padded(arena, &section, NULL, PACK_TABLE_COUNT * sizeof(PackTable));
  add_table(arena, &section, PACK_TABLE_BYTES, names.items, names.count, 1);
  ADD_TABLE(PACK_TABLE_VARIANT, header);
  ADD_TABLE(PACK_TABLE_BUFFERS, buffers);
  ADD_TABLE(PACK_TABLE_FIELDS, fields);
  ADD_TABLE(PACK_TABLE_KERNELS, kernels);
  ADD_TABLE(PACK_TABLE_BINDINGS, bindings);
  ADD_TABLE(PACK_TABLE_STEPS, steps);
  ADD_TABLE(PACK_TABLE_PROGRAMS, programs);
  return section;
}

void *fake_pack(bool can_rewind, size_t *size) {
  Arena arena = {0};
  const char *path = arena_format(&arena, "fake-%ld.ingot", (long)getpid());
  Bytes metadata = make_metadata(&arena);
  Bytes variant = make_variant(&arena, can_rewind);
  Error error;
  PackWriter *writer = pack_writer_open(path, &error);
  assert_non_null(writer);
  assert_true(pack_writer_add(writer, PACK_SECTION_METADATA, 0, metadata.items, metadata.count, &error));
  assert_true(pack_writer_add(writer, PACK_SECTION_TOKENIZER, 0, "fake", 4, &error));
  assert_true(pack_writer_add(writer, PACK_SECTION_VARIANT, 0, variant.items, variant.count, &error));
  assert_true(pack_writer_commit(writer, &error));

  enum { ROOM = 4 * PACK_PAGE_SIZE };
  void *bytes = malloc(ROOM);
  FILE *file = fopen(path, "rb");
  *size = fread(bytes, 1, ROOM, file);
  assert_int_equal(fclose(file), 0);
  unlink(path);
  arena_free(&arena);
  return bytes;
}
