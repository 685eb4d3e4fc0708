// The compiler's memory: zeroed allocations that are freed together. Running out ends the process.
#pragma once

#include "runtime/embedded/core/macros.h"

#include <stddef.h>
#include <stdint.h>

// Zero-initialize to start. One thread at a time.
typedef struct {
  struct ArenaBlock *blocks;
} Arena;

void *arena_alloc(Arena *arena, size_t count, size_t size);
char *arena_format(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
void arena_free(Arena *arena);

#define NEW(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))

// A growable array in an arena. Zero-initialize to start; pushing may move the items.
#define LIST(Type)                                                                                           \
  struct {                                                                                                   \
    Type *items;                                                                                             \
    size_t count, capacity;                                                                                  \
  }

// An empty list may have no items to add to.
#define END_OF(list) ((list).count ? (list).items + (list).count : (list).items)

#define PUSH(arena, list, ...)                                                                               \
  ((list).items =                                                                                            \
       arena_reserve(arena, (list).items, &(list).capacity, (list).count + 1, sizeof *(list).items),         \
   (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)

// Returns `items`, or a larger copy when `*capacity` is under `needed`.
void *arena_reserve(Arena *arena, void *items, size_t *capacity, size_t needed, size_t item_size);

typedef LIST(uint8_t) Bytes;

// Appends `size` bytes (zeros if `data` is NULL) and returns their offset.
size_t bytes_append(Arena *arena, Bytes *bytes, const void *data, size_t size);
