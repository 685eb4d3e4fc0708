#include "compiler/graph/matrix.h"

void matrix_add_block(Matrix *matrix, const MatrixPart *parts, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) {
    MatrixPart *part = &matrix->parts[matrix->part_count++];
    *part = parts[i];
    part->first_row = matrix->strips * STRIP_ROWS + i;
    part->spacing = count;
  }
  matrix->strips += divide_up(count * layout_span(parts->layout), STRIP_ROWS);
  matrix->tiles = divide_up(parts->weight->columns, TILE_COLUMNS);
}

void matrix_stack(Matrix *matrix) {
  matrix->experts = matrix->parts->weight->experts;
  matrix->strips *= larger(matrix->experts, 1);
}

static bool follows_partner(const Matrix *matrix, const MatrixPart *part) {
  return part > matrix->parts && part < matrix->parts + matrix->part_count &&
         (matrix->experts || part->first_row % STRIP_ROWS);
}

const MatrixPart *matrix_partner(const Matrix *matrix, const MatrixPart *part) {
  return follows_partner(matrix, part) ? part - 1 : follows_partner(matrix, part + 1) ? part + 1 : NULL;
}

RowSource matrix_row_source(const Matrix *matrix, uint32_t row) {
  uint32_t expert = row / (matrix_own_strips(matrix) * STRIP_ROWS);
  row %= matrix_own_strips(matrix) * STRIP_ROWS;
  for (const MatrixPart *part = matrix->parts; part < matrix->parts + matrix->part_count; part++) {
    if (row < part->first_row || (row - part->first_row) % part->spacing) continue;
    uint32_t element = layout_element(part->layout, (row - part->first_row) / part->spacing);
    if (element < part->layout.width)
      return (RowSource){part->weight,
                         expert * weight_own_rows(part->weight) + view_index(part->view, element)};
  }
  return (RowSource){0};
}

bool matrix_find_row(const Matrix *matrix, RowSource source, uint32_t *row) {
  uint32_t expert = source.row / weight_own_rows(source.weight);
  source.row %= weight_own_rows(source.weight);
  for (const MatrixPart *part = matrix->parts; part < matrix->parts + matrix->part_count; part++) {
    if (part->weight != source.weight || source.row < part->view.first) continue;
    uint32_t past = source.row - part->view.first, within = past % part->view.step;
    uint32_t element = past / part->view.step * part->view.run + within;
    if (within >= part->view.run || element >= part->layout.width) continue;
    *row = expert * matrix_own_strips(matrix) * STRIP_ROWS + part->first_row +
           part->spacing * layout_place(part->layout, element);
    return true;
  }
  return false;
}

void matrix_set_formats(Matrix *matrix, const WeightFormat *const *formats) {
  for (uint32_t part = 0; part < matrix->part_count; part++) {
    if (part && formats[part] == formats[part - 1]) continue;
    uint32_t first = matrix->parts[part].first_row / STRIP_ROWS;
    Segment *segment = &matrix->segments[matrix->segment_count++];
    *segment = (Segment){formats[part], first, matrix->strips - first,
                         strip_layout(formats[part], matrix->tiles).size};
    if (part) segment[-1].strips -= segment->strips;
  }
}

const Segment *matrix_segment(const Matrix *matrix, uint32_t strip) {
  const Segment *segment = matrix->segments;
  while (strip >= segment->first_strip + segment->strips) segment++;
  return segment;
}

uint64_t matrix_start(const Matrix *matrix) { return matrix->segments[0].offset; }

uint64_t matrix_end(const Matrix *matrix) {
  const Segment *last = &matrix->segments[matrix->segment_count - 1];
  return last->offset + (uint64_t)last->strips * last->strip_bytes;
}
