// Changing bytes of JSON seldom leaves JSON, so most changes to an input that starts with it are made to its
// tree. What follows the JSON is kept, and so is the length that safetensors puts before it.
#include "tests/fuzz/fuzz.h"

#include <jansson.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(char *data, size_t size, size_t limit); // NOLINT(*-identifier-naming)

static const char ODD_VALUES[] =
    "[null, true, false, 0, 1, 2, 3, -1, 31, 255, 65536, 2147483647, 4294967295, 4294967296, 1e30, 1e-30,"
    " 0.5, -0.0, 1.7e308, 9223372036854775807, -9223372036854775808, \"\", \"\\u0000\", \"\\u00e9\", [], {}]";

// A member of an object, or with no key an item of an array.
typedef struct {
  json_t *parent, *value;
  const char *key;
  size_t index;
} Place;

static uint64_t state;

static size_t draw(size_t limit) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (size_t)(state >> 33) % limit;
}

// Walks down from the top, so that a long list does not draw every change to itself.
static Place pick(json_t *root) {
  Place place = {.value = root};
  for (size_t count; (count = json_array_size(place.value) + json_object_size(place.value));) {
    place = (Place){place.value, .index = draw(count)};
    void *member = json_object_iter(place.parent);
    for (size_t i = 0; member && i < place.index; i++) member = json_object_iter_next(place.parent, member);
    place.key = json_object_iter_key(member);
    place.value = member ? json_object_iter_value(member) : json_array_get(place.parent, place.index);
    if (draw(4) == 0) break;
  }
  return place;
}

static json_t *mutate_text(const char *text, size_t size) {
  char copy[4096];
  if (size > sizeof copy / 2) return NULL;
  memcpy(copy, text, size);
  return json_stringn(copy, LLVMFuzzerMutate(copy, size, 2 * size + 16));
}

static json_t *replacement(json_t *root, const json_t *old) {
  static json_t *odd;
  if (!odd) odd = json_loads(ODD_VALUES, JSON_ALLOW_NUL, NULL);
  if (json_is_string(old) && draw(2)) return mutate_text(json_string_value(old), json_string_length(old));
  if (json_is_integer(old) && draw(2))
    return json_integer(json_integer_value(old) ^ (1LL << draw(draw(40) + 1)));
  return json_deep_copy(draw(2) ? pick(root).value : json_array_get(odd, draw(json_array_size(odd))));
}

static void mutate_tree(json_t *root) {
  Place place = pick(root), other = pick(root);
  size_t choice = draw(6);
  if (choice == 0 && place.key)
    json_object_del(place.parent, place.key);
  else if (choice == 0)
    json_array_remove(place.parent, place.index);
  else if (choice == 1 && place.key && other.key)
    json_object_set_new(place.parent, other.key, json_deep_copy(other.value));
  else if (choice == 1)
    json_array_insert_new(place.parent, place.index, json_deep_copy(place.value));
  else if (place.key)
    json_object_set_new(place.parent, place.key, replacement(root, place.value));
  else
    json_array_set_new(place.parent, place.index, replacement(root, place.value));
}

// NOLINTNEXTLINE(*-identifier-naming)
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t limit, unsigned seed) {
  state = seed;
  if (draw(4) == 0) size = fuzz_recall(data, size, limit, draw(1 << 30));
  size_t start = size > 8 && data[7] == 0 && data[8] == '{' ? 8 : 0;
  json_error_t end;
  json_t *root =
      draw(4) ? json_loadb(data + start, size - start, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &end) : NULL;
  if (!root) return LLVMFuzzerMutate(data, size, limit);
  mutate_tree(root);
  char *text = json_dumps(root, JSON_COMPACT);
  json_decref(root);
  uint64_t length = text ? strlen(text) : 0;
  size_t tail = size - start - (size_t)end.position;
  while (start && tail && data[size - tail] == ' ') tail--;
  if (text && start + length + tail <= limit) {
    memmove(data + start + length, data + size - tail, tail);
    memcpy(data + start, text, length);
    memcpy(data, &length, start);
    size = start + length + tail;
  }
  free(text);
  return size;
}
