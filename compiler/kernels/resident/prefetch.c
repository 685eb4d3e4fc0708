#include "compiler/kernels/resident/prefetch.h"

enum { SECTOR_BYTES = 32, SECTOR_STEPS = SECTOR_BYTES / 16 };

uint32_t prefetch_rounds(const Target *target, uint32_t bytes) {
  return divide_up(bytes, target->resident_threads * SECTOR_BYTES);
}

Prefetcher prefetch_begin(const Target *target) { return (Prefetcher){target, .sink = variable(0)}; }

void prefetch_finish(const Prefetcher *ahead, uint32_t offset) {
  KIR_IF (ne(zero_after(value_of(ahead->sink)), 0)) store(work_array(KIR_READ_WRITE, U32, offset), 0, 0);
}

void burst_start(const Prefetcher *ahead, const Burst *burst, Value progress) {
  if (burst->start == burst->end) return;
  uint32_t threads = ahead->target->resident_threads;
  // Drivers would put off collecting earlier bursts, and keep their registers, if nothing needed the sink.
  Value after = zero_after(bit_or(bitcast(U32, part(progress, 0)), ahead->sink));
  Value own = mad(thread_index(ahead->target, threads), SECTOR_STEPS, after);
  for (uint32_t i = burst->start; i < burst->end; i++) {
    const Span *span = ahead->spans.items;
    uint32_t round = i;
    for (; round >= prefetch_rounds(ahead->target, span->size); span++)
      round -= prefetch_rounds(ahead->target, span->size);
    Value step = min(add(add(span->start, own), round * threads * SECTOR_STEPS), span->last);
    set(burst->words[i - burst->start],
        load(buffer_array(span->binding, KIR_READ_WRITE, U32, 0), mul(step, 4)));
  }
  barrier(); // drivers move loads down towards their uses, but not past this
}

void burst_collect(const Prefetcher *ahead, const Burst *burst) {
  for (uint32_t i = 0; i < burst->end - burst->start; i++)
    set(ahead->sink, bit_or(ahead->sink, burst->words[i]));
}

void burst_clear(const Burst *burst) {
  for (uint32_t i = 0; i < burst->end - burst->start; i++) set(burst->words[i], 0);
}
