// What every part of the runtime shares: failure messages and host memory.
#pragma once

#include "ingot.h"
#include "runtime/embedded/core/macros.h"

// Returns from the function if `call` fails.
#define TRY(call)                                                                                            \
  do {                                                                                                       \
    ingot_status tried = (call);                                                                             \
    if (tried != INGOT_OK) return tried;                                                                     \
  } while (0)

// Writes the message, if `error` is not NULL, and returns `status`.
ingot_status ingot_fail(ingot_error *error, ingot_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Zeroed memory for `count` items, or NULL.
void *ingot_allocate(const ingot_allocator *allocator, size_t count, size_t size);
void ingot_release(const ingot_allocator *allocator, void *block);

// Copies a caller's struct, which begins with its size and may be NULL, over the defaults in `own`. Members
// that are newer than this library must be zero.
ingot_status ingot_adopt(void *own, size_t own_size, const void *given, ingot_error *error);

// For messages.
static inline const char *pack_kind(const ingot_pack_info *info) {
  return !info->embedding_size ? "a language model" : info->reranks ? "a reranker" : "an embedding model";
}

static inline ingot_status check_generates(const ingot_pack_info *info, ingot_error *error) {
  if (!info->embedding_size) return INGOT_OK;
  ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "the pack is %s, so it generates no text", pack_kind(info));
  return INGOT_ERROR_UNSUPPORTED;
}
