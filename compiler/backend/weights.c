// Fills the weights section a piece at a time, so that memory use does not grow with the model.
#include "compiler/backend/strips.h"
#include "compiler/base/numbers.h"
#include "compiler/weights/constants.h"

#include <pthread.h>
#include <string.h>

typedef struct {
  StripReader reader;
  uint8_t *bytes;
} Workspace;

typedef struct {
  const Model *model;
  const TensorSource *source;
  const BackendOptions *options;
  const uint8_t *constants;
  Workspace *workspaces;
  pthread_mutex_t progress_lock;
  uint64_t done;
} Packer;

// A constant that is narrower than its layout repeats.
static bool place_constant(const TensorSource *source, const Constant *constant, float *constants,
                           Error *error) {
  Arena arena = {0};
  const float *values = constant_values(&arena, source, constant->op, error);
  for (uint32_t i = 0; values && i < constant->layout.width; i++)
    constants[constant->offset + constant->spacing * layout_place(constant->layout, i)] =
        values[i % constant->op->width];
  arena_free(&arena);
  return values != NULL;
}

static bool build_constants(Arena *arena, Packer *packer, Error *error) {
  const Plan *plan = &packer->model->plan;
  float *constants = NEW(arena, float, packer->model->constants_size / sizeof(float));
  packer->constants = (const uint8_t *)constants;
  for (const Stage *stage = plan->stages.items; stage < END_OF(plan->stages); stage++)
    for (size_t i = 0; i < stage->constants.count; i++)
      if (!place_constant(packer->source, &stage->constants.items[i],
                          constants + stage->constants_offset / sizeof(float), error))
        return false;
  return true;
}

typedef struct {
  uint8_t *bytes;
  uint64_t start, end;
} Piece;

static void copy_overlap(Piece piece, const uint8_t *bytes, uint64_t start, uint64_t size) {
  uint64_t from = start > piece.start ? start : piece.start,
           to = start + size < piece.end ? start + size : piece.end;
  if (from < to) memcpy(piece.bytes + (from - piece.start), bytes + (from - start), to - from);
}

static bool fill_from_matrix(const Workspace *space, const Matrix *matrix, Piece piece, Error *error) {
  for (const Segment *segment = matrix->segments; segment < matrix->segments + matrix->segment_count;
       segment++) {
    uint64_t size = segment->strip_bytes,
             strip = piece.start > segment->offset ? (piece.start - segment->offset) / size : 0;
    for (; strip < segment->strips && segment->offset + strip * size < piece.end; strip++) {
      if (!strip_read(&space->reader, matrix, segment->first_strip + (uint32_t)strip, error)) return false;
      strip_pack(space->reader.strip, space->bytes);
      copy_overlap(piece, space->bytes, segment->offset + strip * size, size);
    }
  }
  return true;
}

static bool fill_piece(void *user, unsigned worker, uint64_t offset, void *bytes, size_t size, Error *error) {
  Packer *packer = user;
  const Model *model = packer->model;
  Piece piece = {memset(bytes, 0, size), offset, offset + size};
  copy_overlap(piece, packer->constants, 0, model->constants_size);
  for (size_t i = 0; i < model->plan.matrices.count; i++)
    if (!fill_from_matrix(&packer->workspaces[worker], model->plan.matrices.items[i], piece, error))
      return false;

  pthread_mutex_lock(&packer->progress_lock);
  packer->done += size;
  if (packer->options->progress)
    packer->options->progress(packer->options->user, packer->done, model->weights_size);
  pthread_mutex_unlock(&packer->progress_lock);
  return true;
}

bool model_write_weights(const Model *model, const TensorSource *source, const BackendOptions *options,
                         PackWriter *writer, Error *error) {
  Arena arena = {0};
  Packer packer = {model, source, options, .workspaces = NEW(&arena, Workspace, options->threads),
                   .progress_lock = PTHREAD_MUTEX_INITIALIZER};
  uint32_t most_bytes = 0;
  for (size_t i = 0; i < model->plan.matrices.count; i++)
    for (size_t j = 0; j < MATRIX_MOST_PARTS; j++)
      most_bytes = larger(most_bytes, model->plan.matrices.items[i]->segments[j].strip_bytes);
  for (unsigned i = 0; i < options->threads; i++) {
    packer.workspaces[i].reader = strip_reader_new(&arena, model, source);
    packer.workspaces[i].bytes = NEW(&arena, uint8_t, most_bytes);
  }
  bool written = build_constants(&arena, &packer, error) &&
                 pack_writer_stream(writer, model_section(model), model->draft ? 0 : PACK_SECTION_REQUIRED,
                                    model->weights_size, fill_piece, &packer, options->threads, error);
  arena_free(&arena);
  return written;
}
