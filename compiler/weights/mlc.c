// A quantized matrix X is X.q_weight, with eight codes in a word from its lowest bits up, and X.q_scale, with
// a scale for each 32 codes. q4f16_0 stores both transposed.
#include "compiler/weights/mlc.h"

#include "compiler/base/numbers.h"
#include "compiler/base/path.h"
#include "compiler/weights/aliases.h"
#include "compiler/weights/mlc_shards.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define QUANTIZATIONS "q4f16_1, q4f16_0, q4f32_1, q0f16, q0f32"

enum { GROUP = 32, GROUP_WORDS = 4, ZERO_POINT = 7 };

// What MLC stores under one name, which may be several tensors in a row.
typedef struct {
  StoredMatrix values, scales; // rows are the weights' rows, even if transposed; floats have no scales
  FloatType float_type;        // of the values or the scales
  bool transposed;
} Fused;

typedef struct {
  const Fused *fused;
  uint64_t start; // a row, or a column of a vector
} Part;

typedef struct {
  TensorSource source;
  MlcShards shards;
  BandCache *bands;
  uint64_t longest_transposed_row;
} MlcSource;

static bool read_stored_row(const MlcSource *mlc, const Fused *fused, const StoredMatrix *matrix,
                            uint64_t row, void *items, Error *error) {
  if (fused->transposed) return read_transposed_row(mlc->bands, matrix, row, items, error);
  uint64_t size = matrix->columns * matrix->item_size;
  return weight_file_read(matrix->file, matrix->offset + row * size, items, size, error);
}

static void unpack_row(const uint8_t *restrict nibbles, const float *scales, size_t columns, Codes codes) {
  size_t width = round_up_64(columns, CODE_RUN);
  for (size_t i = 0; i < width / 2; i++) {
    codes.codes[2 * i] = nibbles[i] & 15;
    codes.codes[2 * i + 1] = nibbles[i] >> 4;
  }
  memset(codes.codes + columns, ZERO_POINT, width - columns); // MLC pads with a code that is not zero
  for (size_t run = 0; run < width / CODE_RUN; run++) {
    codes.scales[run] = scales[run * CODE_RUN / GROUP];
    codes.offsets[run] = 0;
  }
}

static bool read_codes(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                       size_t row_count, Codes codes, Error *error) {
  const MlcSource *mlc = (const MlcSource *)source;
  const Part *part = tensor->stored;
  const Fused *fused = part->fused;
  size_t groups = fused->scales.columns;
  Arena scratch = {0};
  uint8_t *nibbles = arena_alloc(&scratch, groups, GROUP / 2);
  float *stored_scales = NEW(&scratch, float, groups), *scales = NEW(&scratch, float, groups);
  bool read = true;
  for (uint64_t row = part->start + first_row; read && row_count--; row++) {
    read = read_stored_row(mlc, fused, &fused->values, row, nibbles, error) &&
           read_stored_row(mlc, fused, &fused->scales, row, stored_scales, error);
    widen_floats(fused->float_type, stored_scales, scales, groups);
    unpack_row(nibbles, scales, tensor->columns, codes);
    codes = codes_after(codes, round_up_64(tensor->columns, CODE_RUN));
  }
  arena_free(&scratch);
  return read;
}

static bool read_rows(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                      size_t row_count, float *values, Error *error) {
  (void)source;
  const Part *part = tensor->stored;
  const StoredMatrix *matrix = &part->fused->values;
  uint64_t first = tensor->rank == 1 ? part->start : (part->start + first_row) * tensor->columns;
  return weight_file_read_floats(matrix->file, matrix->offset + first * matrix->item_size,
                                 part->fused->float_type, values, row_count * tensor->columns, error);
}

typedef struct {
  Arena *arena;
  MlcSource *mlc;
  const TensorSource *expected;
  Error *error;
} Builder;

// `name` with another ending, or NULL if it does not have this one.
static const char *replace_ending(Arena *arena, const char *name, const char *ending,
                                  const char *replacement) {
  if (!path_ends_with(name, ending)) return NULL;
  return arena_format(arena, "%.*s%s", (int)(strlen(name) - strlen(ending)), name, replacement);
}

static void add_part(const Builder *builder, SourceTensor tensor, Part part) {
  Part *stored = NEW(builder->arena, Part, 1);
  *stored = part;
  tensor.stored = stored;
  PUSH(builder->arena, builder->mlc->source.tensors, tensor);
}

static bool add_parts(const Builder *builder, SourceTensor whole, const Fused *fused) {
  TensorPart parts[3];
  size_t count = parts_of_fused(builder->arena, builder->expected, whole.name, parts);
  if (!count) add_part(builder, whole, (Part){fused});
  SourceTensor tensor = whole;
  uint64_t *size = whole.rank == 1 ? &tensor.columns : &tensor.rows, total = *size, start = 0;
  for (size_t i = 0; i < count; i++, start += *size) {
    tensor.name = parts[i].name;
    *size = parts[i].rows;
    add_part(builder, tensor, (Part){fused, start});
  }
  return !count || start == total ||
         fail(builder->error, "it has %" PRIu64 " outputs, but the configuration calls for %" PRIu64, total,
              start);
}

// Codes come in whole groups, so only the model knows. One that it does not want is refused later.
static uint64_t input_width(const Builder *builder, const char *name, uint64_t groups) {
  TensorPart parts[3];
  if (parts_of_fused(builder->arena, builder->expected, name, parts)) return parts->columns;
  const SourceTensor *expected = source_find(builder->expected, name);
  return expected ? expected->columns : groups * GROUP;
}

static void transpose(StoredMatrix *matrix) {
  uint64_t rows = matrix->columns;
  matrix->columns = matrix->rows;
  matrix->rows = rows;
}

static bool add_quantized(const Builder *builder, const MlcArray *codes) {
  MlcSource *mlc = builder->mlc;
  const char *name = replace_ending(builder->arena, codes->name, ".q_weight", ".weight");
  if (!name) return fail(builder->error, "it holds integers, and is not a q_weight");
  const MlcArray *scales =
      mlc_find_array(&mlc->shards, replace_ending(builder->arena, name, ".weight", ".q_scale"));
  if (!scales || scales->holds_codes) return fail(builder->error, "it has no q_scale of floats");
  Fused *fused = NEW(builder->arena, Fused, 1);
  *fused =
      (Fused){codes->matrix, scales->matrix, scales->float_type, codes->matrix.rows != scales->matrix.rows};
  if (fused->transposed) {
    transpose(&fused->values);
    transpose(&fused->scales);
  }
  uint64_t columns = input_width(builder, name, fused->scales.columns),
           groups = round_up_64(columns, GROUP) / GROUP;
  if (fused->values.rows != fused->scales.rows || fused->values.columns != groups * GROUP_WORDS ||
      fused->scales.columns != groups)
    return fail(builder->error,
                "it does not hold the configuration's %" PRIu64 " columns, as 4-bit codes in "
                "groups of 32",
                columns);
  if (fused->transposed && groups * GROUP / 2 > mlc->longest_transposed_row)
    mlc->longest_transposed_row = groups * GROUP / 2;
  return add_parts(builder, (SourceTensor){name, 2, fused->values.rows, columns, "q4f16_1"}, fused);
}

static bool add_array(const Builder *builder, const MlcArray *array) {
  if (array->holds_codes) return add_quantized(builder, array);
  const char *owner = replace_ending(builder->arena, array->name, ".q_scale", ".q_weight");
  if (owner && mlc_find_array(&builder->mlc->shards, owner)) return true;
  Fused *fused = NEW(builder->arena, Fused, 1);
  *fused = (Fused){array->matrix, .float_type = array->float_type};
  return add_parts(
      builder, (SourceTensor){array->name, array->rank, array->matrix.rows, array->matrix.columns}, fused);
}

static bool add_arrays(const Builder *builder) {
  MlcSource *mlc = builder->mlc;
  const char *index = mlc->shards.index_path;
  for (size_t i = 0; i < mlc->shards.arrays.count; i++)
    if (!add_array(builder, &mlc->shards.arrays.items[i]))
      return fail_within(builder->error, "%s: tensor %.200s", index, mlc->shards.arrays.items[i].name);
  mlc->bands = band_cache_create(builder->arena, mlc->longest_transposed_row);
  const SourceTensor *twin = source_sort(&mlc->source);
  return !twin || fail(builder->error, "%s holds tensor %.200s twice", index, twin->name);
}

// The recipe's `quantization` is the pack's. Only the config beside the shards says what they hold.
static bool check_quantization(Checkpoint *checkpoint, Error *error) {
  static const char *const KNOWN[] = {"q4f16_1", "q4f16_0", "q4f32_1", "q0f16", "q0f32"};
  json_t *config;
  if (!checkpoint_json(checkpoint, MLC_CONFIG, &config, error)) return false;
  const char *name = json_string_value(json_object_get(config, "quantization"));
  for (size_t i = 0; name && i < COUNT_OF(KNOWN); i++)
    if (!strcasecmp(name, KNOWN[i])) return true;
  return !name ||
         fail(error,
              "%s holds MLC's %.40s shards, which are not supported; use shards in one of " QUANTIZATIONS
              ", or name the original checkpoint with --weights",
              checkpoint->name, name);
}

static void close_shards(TensorSource *source) { mlc_shards_close(&((MlcSource *)source)->shards); }

TensorSource *mlc_tensors(Checkpoint *checkpoint, const char *index_name, const ModelConfig *model,
                          Error *error) {
  Arena *arena = &checkpoint->job->arena;
  MlcSource *mlc = NEW(arena, MlcSource, 1);
  mlc->source = (TensorSource){.read = read_rows, .read_codes = read_codes, .close = close_shards};
  if (check_quantization(checkpoint, error) && mlc_shards_open(checkpoint, index_name, &mlc->shards, error) &&
      add_arrays(&(Builder){arena, mlc, expected_tensors(arena, model), error}))
    return &mlc->source;
  close_shards(&mlc->source);
  return NULL;
}
