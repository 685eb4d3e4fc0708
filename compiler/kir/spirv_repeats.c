#include "compiler/kir/spirv_repeats.h"

enum { RESULT = 2 }; // the word that has its id

uint32_t repeats_merge(Arena *arena, Repeats *repeats, Words *body, uint32_t start) {
  const uint32_t *own = body->items + start;
  uint32_t length = own[0] >> 16, hash = 0;
  for (uint32_t i = 0; i < length; i++) hash = (hash + (i == RESULT ? 0 : own[i])) * 0x9e3779b1U;
  uint32_t bucket = (hash >> 16) % REPEAT_BUCKETS;
  for (uint32_t at = repeats->latest[bucket]; at; at = repeats->known.items[at - 1].earlier) {
    const uint32_t *other = body->items + repeats->known.items[at - 1].start;
    uint32_t same = 0;
    while (same < length && (same == RESULT || other[same] == own[same])) same++;
    if (same < length) continue;
    body->count = start;
    return other[RESULT];
  }
  PUSH(arena, repeats->known, (Known){start, bucket, repeats->latest[bucket]});
  repeats->latest[bucket] = (uint32_t)repeats->known.count;
  return own[RESULT];
}

void repeats_forget(Repeats *repeats, size_t count) {
  while (repeats->known.count > count) {
    const Known *last = &repeats->known.items[--repeats->known.count];
    repeats->latest[last->bucket] = last->earlier;
  }
}
