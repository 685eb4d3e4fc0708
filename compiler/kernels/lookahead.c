#include "compiler/kernels/lookahead.h"

enum { SECTOR_BYTES = 32, SECTOR_STEPS = SECTOR_BYTES / 16 };

static uint32_t span_rounds(const Lookahead *ahead, const Span *span) {
  return divide_up(span->size, ahead->threads * SECTOR_BYTES);
}

uint32_t lookahead_rounds(const Lookahead *ahead, uint32_t kib) {
  return kib * 1024 / (ahead->threads * SECTOR_BYTES);
}

Lookahead lookahead_begin(const Target *target, uint32_t threads, uint32_t most_kib) {
  Lookahead ahead = {target, threads, .sink = variable(0)};
  ahead.words = variables(lookahead_rounds(&ahead, most_kib), value_of(0));
  return ahead;
}

void lookahead_finish(const Lookahead *ahead, uint32_t offset) {
  KIR_IF (ne(zero_after(value_of(ahead->sink)), 0)) store(work_array(KIR_READ_WRITE, U32, offset), 0, 0);
}

uint32_t lookahead_add(Lookahead *ahead, const Projection *projection, Value first_strip, uint32_t strips) {
  const MatrixShape *matrix = &projection->matrix;
  uint32_t gain_bytes = projection->env->hidden_stride * 4,
           strip_bytes = strip_layout(matrix->format, matrix->tiles).size;
  if (projection_has_norm(projection))
    ahead->spans[ahead->span_count++] = (Span){BINDING_CONSTANTS, gain_bytes, projection->norm_start,
                                               add(projection->norm_start, gain_bytes / 16 - 1)};
  Value end = mul(min(add(first_strip, strips), matrix->strips), strip_bytes / 16);
  ahead->spans[ahead->span_count++] = (Span){BINDING_WEIGHTS, strips * strip_bytes,
                                             mad(first_strip, strip_bytes / 16, projection->matrix_start),
                                             add(projection->matrix_start, sub(end, 1))};
  uint32_t rounds = 0;
  for (uint32_t i = 0; i < ahead->span_count; i++) rounds += span_rounds(ahead, &ahead->spans[i]);
  return rounds;
}

void lookahead_touch(Lookahead *ahead, uint32_t end, Value progress) {
  if (ahead->cursor >= end) return;
  Value own = add(mul(thread_index(ahead->target, ahead->threads), SECTOR_STEPS), zero_after(progress));
  for (; ahead->cursor < end; ahead->cursor++) {
    const Span *span = ahead->spans;
    uint32_t round = ahead->cursor;
    for (; round >= span_rounds(ahead, span); span++) round -= span_rounds(ahead, span);
    Value step = min(add(add(span->start, own), round * ahead->threads * SECTOR_STEPS), span->last);
    Variable word = ahead->words[ahead->unread++];
    set(word, load(buffer_array(span->binding, KIR_READ_WRITE, U32, 0), mul(step, 4)));
  }
  barrier(); // drivers move loads down towards their uses, but not past this
}

void lookahead_collect(Lookahead *ahead) {
  for (; ahead->unread; ahead->unread--) {
    Variable word = ahead->words[ahead->unread - 1];
    set(ahead->sink, bit_or(ahead->sink, word));
    set(word, 0); // frees its register on paths that skip the next touch
  }
}
