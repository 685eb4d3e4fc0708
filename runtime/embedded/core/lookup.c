#include "runtime/embedded/core/lookup.h"

enum { LONG_KEY = 4, PLACES_PER_POSITION = 4 };

ingot_status ingot_lookup_begin(Lookup *lookup, const ingot_allocator *allocator, uint32_t context,
                                ingot_error *error) {
  if (!lookup->places) {
    *lookup = (Lookup){.place_count = PLACES_PER_POSITION * context,
                       .hit_rates = {[LOOKUP_SHORTEST] = 0.3F, 0.45F, 0.55F, 0.65F, 0.75F, 0.8F, 0.9F}};
    lookup->places = ingot_allocate(allocator, lookup->place_count, sizeof *lookup->places);
  }
  lookup->indexed = lookup->length = 0; // the places may stay, since each is checked before it is used
  return lookup->places ? INGOT_OK : out_of_memory(error);
}

static uint32_t *place_of(const Lookup *lookup, const uint32_t *tokens, uint32_t end, uint32_t key) {
  uint64_t hash = key;
  for (uint32_t i = end - smaller(key, end); i < end; i++) hash = (hash ^ tokens[i]) * 0x9E3779B97F4A7C15;
  return &lookup->places[(hash >> 32) * lookup->place_count >> 32];
}

static void consider(Lookup *lookup, const uint32_t *tokens, uint32_t count, uint32_t source) {
  if (source >= count) return;
  uint32_t length = 0;
  while (length < smaller(source, LOOKUP_LONGEST) &&
         tokens[source - 1 - length] == tokens[count - 1 - length])
    length++;
  if (length < LOOKUP_SHORTEST || length <= lookup->length) return;
  lookup->source = source;
  lookup->length = length;
}

void ingot_lookup_extend(Lookup *lookup, const uint32_t *tokens, uint32_t count) {
  if (lookup->length) {
    float *rate = &lookup->hit_rates[lookup->length];
    *rate += ((float)(tokens[lookup->source] == tokens[count - 1]) - *rate) / 16;
  }
  for (; lookup->indexed < count; lookup->indexed++) {
    *place_of(lookup, tokens, lookup->indexed, LOOKUP_SHORTEST) = lookup->indexed;
    *place_of(lookup, tokens, lookup->indexed, LONG_KEY) = lookup->indexed;
  }
  lookup->length = 0;
  consider(lookup, tokens, count, lookup->source + 1);
  consider(lookup, tokens, count, *place_of(lookup, tokens, count, LONG_KEY));
  consider(lookup, tokens, count, *place_of(lookup, tokens, count, LOOKUP_SHORTEST));
}

float ingot_lookup_promise(const Lookup *lookup, uint32_t drafts) {
  float tokens = 1, chance = 1;
  for (uint32_t i = 0; i < drafts; i++) {
    chance *= lookup->hit_rates[smaller(lookup->length + i, LOOKUP_LONGEST)];
    tokens += chance;
  }
  return tokens;
}
