// A safetensors file is a 64-bit length, a JSON header of that length, and the tensors' bytes.
#include "compiler/weights/safetensors.h"

#include "compiler/base/path.h"
#include "compiler/weights/foreign.h"
#include "compiler/weights/transposed.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_HEADER_SIZE = 100000000 }; // the format's own limit
enum { LONGEST_TRANSPOSED_ROW = 1 << 15 };

static const char *const TYPE_NAMES[] = {[STORED_BF16] = "BF16", [STORED_F16] = "F16", [STORED_F32] = "F32"};

typedef struct {
  SourceTensor tensor;
  FloatType type;
  bool is_bytes;
  const WeightFile *shard;
  uint64_t offset, size;
  StoredMatrix transposed; // if it is read so
} StoredTensor;

typedef struct {
  TensorSource source;
  WeightFile *shards;
  size_t shard_count;
  LIST(StoredTensor) tensors;
  BandCache *bands;
} Safetensors;

static bool get_size(const json_t *list, size_t index, uint64_t *size) {
  const json_t *value = json_array_get(list, index);
  *size = (uint64_t)json_integer_value(value);
  return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool parse_type(const json_t *entry, StoredTensor *stored, Error *error) {
  const char *name = json_string_value(json_object_get(entry, "dtype"));
  if (!name) return fail(error, "it has no dtype");
  for (size_t type = 0; type < COUNT_OF(TYPE_NAMES); type++) {
    stored->type = (FloatType)type;
    if (!strcmp(name, TYPE_NAMES[type])) return true;
  }
  stored->is_bytes = !strcmp(name, "U8") && (path_ends_with(stored->tensor.name, "_proj_blocks") ||
                                             path_ends_with(stored->tensor.name, "_proj_scales"));
  if (stored->is_bytes) return true;
  bool quantized = name[0] == 'I' || name[0] == 'U';
  return fail(error, "dtype %s is not supported%s; use a checkpoint in BF16, F16 or F32", name,
              quantized ? " (GPTQ, AWQ, bitsandbytes and MLX store weights that way)" : "");
}

static bool parse_shape(const json_t *entry, StoredTensor *stored, Error *error) {
  const json_t *shape = json_object_get(entry, "shape");
  if (!json_is_array(shape)) return fail(error, "it has no shape");
  SourceTensor *tensor = &stored->tensor;
  tensor->rank = (unsigned)json_array_size(shape);
  tensor->rows = tensor->columns = 1;
  stored->size = stored->is_bytes ? 1 : float_type_size(stored->type);
  for (size_t axis = 0; axis < tensor->rank; axis++) {
    tensor->rows *= tensor->columns;
    if (!get_size(shape, axis, &tensor->columns) ||
        __builtin_mul_overflow(stored->size, tensor->columns, &stored->size))
      return fail(error, "its shape is invalid");
  }
  return true;
}

static bool parse_range(const json_t *entry, uint64_t data_size, StoredTensor *stored, Error *error) {
  const json_t *offsets = json_object_get(entry, "data_offsets");
  uint64_t begin, end;
  if (json_array_size(offsets) != 2 || !get_size(offsets, 0, &begin) || !get_size(offsets, 1, &end) ||
      begin > end)
    return fail(error, "its data_offsets are invalid");
  if (end - begin != stored->size)
    return fail(error, "its shape needs %" PRIu64 " bytes, but its data_offsets span %" PRIu64, stored->size,
                end - begin);
  if (end > data_size)
    return fail(error, "it ends %" PRIu64 " bytes past the end of the file, which is truncated",
                end - data_size);
  stored->offset += begin;
  return true;
}

static int compare_offsets(const void *a, const void *b) {
  const StoredTensor *first = a, *second = b;
  if (first->offset != second->offset) return first->offset < second->offset ? -1 : 1;
  return (first->size > second->size) - (first->size < second->size);
}

static bool check_disjoint(StoredTensor *tensors, size_t count, Error *error) {
  qsort(tensors, count, sizeof *tensors, compare_offsets);
  for (size_t i = 1; i < count; i++) {
    const StoredTensor *before = &tensors[i - 1];
    if (before->offset + before->size > tensors[i].offset)
      return fail(error, "%s: tensors %s and %s overlap", before->shard->path, before->tensor.name,
                  tensors[i].tensor.name);
  }
  return true;
}

static bool add_tensors(Arena *arena, Safetensors *source, const WeightFile *shard, json_t *header,
                        uint64_t data_start, uint64_t data_size, Error *error) {
  size_t first = source->tensors.count;
  const char *name;
  json_t *entry;
  json_object_foreach (header, name, entry) {
    // Older encoders saved the numbers of their positions, which are no weights.
    if (!strcmp(name, "__metadata__") || path_ends_with(name, "embeddings.position_ids")) continue;
    StoredTensor stored = {.tensor.name = arena_format(arena, "%s", name), .shard = shard};
    stored.offset = data_start;
    if (!parse_type(entry, &stored, error) || !parse_shape(entry, &stored, error) ||
        !parse_range(entry, data_size, &stored, error))
      return fail_within(error, "%s: tensor %s", shard->path, name);
    PUSH(arena, source->tensors, stored);
  }
  if (source->tensors.count == first) return fail(error, "%s holds no tensors", shard->path);
  return check_disjoint(source->tensors.items + first, source->tensors.count - first, error);
}

static bool read_header_size(const WeightFile *shard, uint64_t *size, Error *error) {
  uint8_t start[sizeof *size + 1] = {0};
  size_t start_size = shard->size < sizeof start ? shard->size : sizeof start;
  if (!weight_file_read(shard, 0, start, start_size, error)) return false;
  memcpy(size, start, sizeof *size);
  if (start[sizeof *size] != '{' || *size > MAX_HEADER_SIZE) {
    const char *advice = foreign_format_by_content(shard);
    return fail(error, "%s %s", shard->path, advice ? advice : "is not a safetensors file");
  }
  return *size <= shard->size - sizeof *size || fail(error, "%s is truncated inside its header", shard->path);
}

static bool read_header(Arena *arena, Safetensors *source, const WeightFile *shard, Error *error) {
  uint64_t size = 0;
  if (!read_header_size(shard, &size, error)) return false;
  char *text = NEW(arena, char, size);
  if (!weight_file_read(shard, sizeof size, text, size, error)) return false;
  json_error_t problem;
  json_t *header = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
  if (!header) return fail(error, "%s: the safetensors header is damaged: %s", shard->path, problem.text);
  uint64_t data_start = sizeof size + size;
  bool added = add_tensors(arena, source, shard, header, data_start, shard->size - data_start, error);
  json_decref(header);
  return added;
}

static bool open_shards(Arena *arena, Safetensors *source, const char *const *paths, size_t count,
                        Error *error) {
  source->shards = NEW(arena, WeightFile, count);
  for (size_t i = 0; i < count; i++) {
    WeightFile *shard = &source->shards[source->shard_count++];
    if (!weight_file_open(paths[i], shard, error) || !read_header(arena, source, shard, error)) return false;
  }
  if (!source->tensors.count) return fail(error, "the checkpoint holds no tensors");
  for (size_t i = 0; i < source->tensors.count; i++) {
    StoredTensor *stored = &source->tensors.items[i];
    stored->tensor.stored = stored;
    PUSH(arena, source->source.tensors, stored->tensor);
  }
  const SourceTensor *twin = source_sort(&source->source);
  if (!twin) return true;
  const StoredTensor *first = twin[0].stored, *second = twin[1].stored;
  return fail(error, "tensor %s is in both %s and %s", twin->name, first->shard->path, second->shard->path);
}

TensorPlace safetensors_place(const SourceTensor *tensor) {
  const StoredTensor *stored = tensor->stored;
  return (TensorPlace){stored->shard, stored->offset, stored->type, stored->is_bytes};
}

bool safetensors_read(const SourceTensor *tensor, uint64_t first, size_t count, float *values, Error *error) {
  const StoredTensor *stored = tensor->stored;
  if (stored->is_bytes) return fail(error, "tensor %s holds bytes, not floats", tensor->name);
  uint64_t offset = stored->offset + first * float_type_size(stored->type);
  return weight_file_read_floats(stored->shard, offset, stored->type, values, count, error);
}

void safetensors_transpose(Arena *arena, TensorSource *source, const char *const *endings) {
  uint64_t longest = 0;
  for (SourceTensor *tensor = source->tensors.items; tensor < END_OF(source->tensors); tensor++) {
    const char *const *ending = endings;
    while (*ending && !path_ends_with(tensor->name, *ending)) ending++;
    // The bands of a wider one would fill the memory. It stays as it is, and its shape is refused.
    if (!*ending || tensor->rank != 2 || tensor->rows > LONGEST_TRANSPOSED_ROW) continue;
    StoredTensor *stored = (StoredTensor *)tensor->stored;
    stored->transposed = (StoredMatrix){stored->shard, stored->offset, tensor->columns, tensor->rows,
                                        float_type_size(stored->type)};
    tensor->rows = stored->transposed.rows;
    tensor->columns = stored->transposed.columns;
    if (tensor->columns > longest) longest = tensor->columns;
  }
  ((Safetensors *)source)->bands = band_cache_create(arena, longest * sizeof(float));
}

static bool read_transposed(BandCache *bands, const StoredTensor *stored, uint64_t first_row,
                            size_t row_count, float *values, Error *error) {
  Arena arena = {0};
  size_t columns = stored->transposed.columns;
  float *items = NEW(&arena, float, columns);
  bool read = true;
  for (size_t i = 0; read && i < row_count; i++) {
    read = read_transposed_row(bands, &stored->transposed, first_row + i, items, error);
    widen_floats(stored->type, items, values + i * columns, columns);
  }
  arena_free(&arena);
  return read;
}

static bool read_rows(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                      size_t row_count, float *values, Error *error) {
  const StoredTensor *stored = tensor->stored;
  if (stored->transposed.file)
    return read_transposed(((const Safetensors *)source)->bands, stored, first_row, row_count, values, error);
  return safetensors_read(tensor, first_row * tensor->columns, row_count * tensor->columns, values, error);
}

static void close_shards(TensorSource *source) {
  Safetensors *files = (Safetensors *)source;
  while (files->shard_count) weight_file_close(&files->shards[--files->shard_count]);
}

TensorSource *safetensors_open(Arena *arena, const char *const *paths, size_t count, Error *error) {
  Safetensors *files = NEW(arena, Safetensors, 1);
  files->source = (TensorSource){.read = read_rows, .close = close_shards};
  if (open_shards(arena, files, paths, count, error)) return &files->source;
  close_shards(&files->source);
  return NULL;
}
