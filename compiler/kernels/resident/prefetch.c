#include "compiler/kernels/resident/prefetch.h"

enum { SECTOR_BYTES = 32, SECTOR_STEPS = SECTOR_BYTES / 16 };

static uint32_t span_rounds(const Prefetcher *ahead, const Span *span) {
  return prefetch_rounds(ahead->threads, span->size);
}

uint32_t prefetch_rounds(uint32_t threads, uint32_t bytes) {
  return divide_up(bytes, threads * SECTOR_BYTES);
}

Prefetcher prefetch_begin(const Target *target, uint32_t threads, uint32_t most_rounds) {
  Prefetcher ahead = {target, threads, .sink = variable(0)};
  ahead.words = variables(most_rounds, value_of(0));
  return ahead;
}

void prefetch_finish(const Prefetcher *ahead, uint32_t offset) {
  KIR_IF (ne(zero_after(value_of(ahead->sink)), 0)) store(work_array(KIR_READ_WRITE, U32, offset), 0, 0);
}

uint32_t prefetch_add(Prefetcher *ahead, Span span) {
  PUSH(kir_arena(), ahead->spans, span);
  uint32_t rounds = 0;
  for (size_t i = 0; i < ahead->spans.count; i++) rounds += span_rounds(ahead, &ahead->spans.items[i]);
  return rounds;
}

void prefetch_touch(Prefetcher *ahead, uint32_t end, Value progress) {
  if (ahead->cursor >= end) return;
  Value own = add(mul(thread_index(ahead->target, ahead->threads), SECTOR_STEPS), zero_after(progress));
  for (; ahead->cursor < end; ahead->cursor++) {
    const Span *span = ahead->spans.items;
    uint32_t round = ahead->cursor;
    for (; round >= span_rounds(ahead, span); span++) round -= span_rounds(ahead, span);
    Value step = min(add(add(span->start, own), round * ahead->threads * SECTOR_STEPS), span->last);
    Variable word = ahead->words[ahead->unread++];
    set(word, load(buffer_array(span->binding, KIR_READ_WRITE, U32, 0), mul(step, 4)));
  }
  barrier(); // drivers move loads down towards their uses, but not past this
}

void prefetch_collect(Prefetcher *ahead) {
  for (; ahead->unread; ahead->unread--) {
    Variable word = ahead->words[ahead->unread - 1];
    set(ahead->sink, bit_or(ahead->sink, word));
    set(word, 0); // frees its register on paths that skip the next touch
  }
}
