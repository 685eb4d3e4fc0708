#include "compiler/tune/random_weights.h"

#include "compiler/base/half.h"
#include "compiler/base/output.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// Attention scores then have a deviation of about 0.8, at which rounding errors do not compound.
#define MATRIX_GAIN 0.85F
#define LOGIT_DEVIATION 2.0F

static void write_header(const Graph *graph, FILE *file) {
  json_t *header = json_object();
  json_int_t start = 0;
  for (size_t i = 0; i < graph->weights.count; i++) {
    const Weight *weight = graph->weights.items[i];
    json_int_t rows = weight->rows, columns = weight->columns, end = start + 2 * rows * columns;
    json_object_set_new(
        header, weight->name,
        json_pack("{ss s[II] s[II]}", "dtype", "BF16", "shape", rows, columns, "data_offsets", start, end));
    start = end;
  }
  output_safetensors_header(file, header);
  json_decref(header);
}

// Each row is a run from a pool of random numbers, which is far quicker than drawing them all.
static void write_weight(const Weight *weight, float gain, uint64_t *state, FILE *file) {
  bool is_norm = weight->rows == 1;
  float middle = is_norm ? 1 : 0, width = is_norm ? 1 : gain * sqrtf(12.0F / (float)weight->columns);
  size_t starts = 16 * (size_t)weight->rows, count = starts + weight->columns;
  Arena arena = {0};
  uint16_t *pool = NEW(&arena, uint16_t, count);
  for (size_t i = 0; i < count; i++)
    pool[i] = (uint16_t)(float_bits(middle + width * ((float)next_random(state) * 0x1p-32F - 0.5F)) >> 16);
  for (uint32_t row = 0; row < weight->rows; row++)
    fwrite(pool + next_random(state) % starts, sizeof *pool, weight->columns, file);
  arena_free(&arena);
}

bool random_weights_write(const Graph *graph, const char *path, Error *error) {
  FILE *file = fopen(path, "wb");
  if (!file) return fail(error, "cannot write %s: %s", path, strerror(errno));
  static char buffer[1 << 20];
  setvbuf(file, buffer, _IOFBF, sizeof buffer);
  write_header(graph, file);
  const Weight *head = graph_head(graph)->weight;
  uint64_t state = 1;
  for (size_t i = 0; i < graph->weights.count; i++) {
    const Weight *weight = graph->weights.items[i];
    write_weight(weight, weight == head ? LOGIT_DEVIATION : MATRIX_GAIN, &state, file);
  }
  bool failed = ferror(file);
  return !(fclose(file) || failed) || fail(error, "cannot write %s: %s", path, strerror(errno));
}
