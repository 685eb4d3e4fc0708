#include "compiler/backend/strips.h"

#include "compiler/backend/formats.h"
#include "compiler/base/half.h"
#include "compiler/base/numbers.h"
#include "compiler/base/wide.h"

WIDEST_VECTORS static float find_largest(const float *values, size_t count) {
  return largest_magnitude(values, count);
}

static bool check_range(const Weight *weight, uint32_t row, const float *values, size_t count, Error *error) {
  float largest = find_largest(values, count);
  return largest < 65520 ||
         fail(error, "tensor %s has a value of magnitude %g near row %u, which f16 cannot hold", weight->name,
              largest, row);
}

bool read_checked_rows(const TensorSource *source, const Weight *weight, uint32_t first_row, size_t rows,
                       float *values, Error *error) {
  return source_read(source, source_find(source, weight->name), first_row, rows, values, error) &&
         check_range(weight, first_row, values, rows * weight->columns, error);
}

StripReader strip_reader_new(Arena *arena, const Model *model, const TensorSource *source) {
  uint32_t columns = 0;
  for (size_t i = 0; i < model->plan.matrices.count; i++)
    columns = larger(columns, model->plan.matrices.items[i]->tiles * TILE_COLUMNS);
  StripReader reader = {model, source, strip_new(arena, columns)};
  reader.run = NEW(arena, float, (size_t)columns *STRIP_ROWS);
  return reader;
}

// A strip's rows are one or two runs of the checkpoint's, and each run is read at once.
static bool gather_values(const StripReader *reader, RowSource sources[STRIP_ROWS], Error *error) {
  const Strip *strip = reader->strip;
  for (size_t row = 0; row < STRIP_ROWS; row++) {
    size_t filled = sources[row].weight ? strip->columns : 0;
    memset(strip->values + row * strip->width + filled, 0, (strip->width - filled) * sizeof(float));
  }
  for (size_t first = 0; first < STRIP_ROWS; first++) {
    RowSource start = sources[first];
    if (!start.weight) continue;
    size_t places[STRIP_ROWS], length = 0;
    for (size_t row = first; row < STRIP_ROWS; row++) {
      if (sources[row].weight != start.weight || sources[row].row != start.row + length) continue;
      places[length++] = row;
      sources[row].weight = NULL;
    }
    if (!read_checked_rows(reader->source, start.weight, start.row, length, reader->run, error)) return false;
    for (size_t i = 0; i < length; i++)
      memcpy(strip->values + places[i] * strip->width, reader->run + i * strip->columns,
             strip->columns * sizeof(float));
  }
  return true;
}

static bool gather_row_codes(const StripReader *reader, RowSource source, Codes codes, Error *error) {
  const Strip *strip = reader->strip;
  size_t runs = strip->width / CODE_RUN, filled = source.weight ? divide_up(strip->columns, CODE_RUN) : 0;
  if (source.weight) {
    const SourceTensor *tensor = source_find(reader->source, source.weight->name);
    if (!source_read_codes(reader->source, tensor, source.row, 1, codes, error) ||
        !check_range(source.weight, source.row, codes.scales, filled, error) ||
        !check_range(source.weight, source.row, codes.offsets, filled, error))
      return false;
    uint8_t shift = (uint8_t)(strip->format->zero -
                              kept_format(reader->source, source.weight, reader->strip->format)->zero);
    for (size_t i = 0; shift && i < filled * CODE_RUN; i++) codes.codes[i] += shift;
  }
  memset(codes.codes + filled * CODE_RUN, (int)strip->format->zero, (runs - filled) * CODE_RUN);
  for (size_t run = filled; run < runs; run++)
    codes.scales[run] = codes.offsets[run] = codes.scale_bases[run] = codes.offset_bases[run] = 0;
  for (size_t run = 0; !strip->format->superblock && run < filled; run++) {
    codes.scales[run] = round_to_half(codes.scales[run]);
    codes.offsets[run] = round_to_half(codes.offsets[run]);
  }
  return true;
}

bool strip_read(const StripReader *reader, const Matrix *matrix, uint32_t index, Error *error) {
  Strip *strip = reader->strip;
  strip_begin(strip, matrix_segment(matrix, index)->format, matrix->parts->weight->columns);
  RowSource sources[STRIP_ROWS];
  bool keeps_codes = true, has_rows = false;
  for (uint32_t row = 0; row < STRIP_ROWS; row++) {
    sources[row] = matrix_row_source(matrix, index * STRIP_ROWS + row);
    strip->is_padding[row] = !sources[row].weight;
    if (!sources[row].weight) continue;
    has_rows = true;
    keeps_codes = keeps_codes && kept_format(reader->source, sources[row].weight, reader->strip->format);
    strip->importance[row] = sources[row].weight->importance;
  }
  if (keeps_codes && has_rows) {
    for (size_t row = 0; row < STRIP_ROWS; row++)
      if (!gather_row_codes(reader, sources[row], strip_row_codes(strip, row), error)) return false;
    strip_avoid_subnormals(strip);
    return true;
  }
  if (!gather_values(reader, sources, error)) return false;
  strip_quantize(strip);
  return true;
}
