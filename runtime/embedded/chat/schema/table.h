// Arrays that grow, and a table that numbers distinct keys. Failures are recorded in the Vm.
#pragma once

#include "runtime/embedded/chat/template/vm.h"

// Returns `items` with room for `count`, moved if need be. After a failure, which includes passing 64 MiB, it
// returns them as they were. Unlike the Vm's own memory, they are freed with ingot_release.
void *array_reserve(Vm *vm, void *items, uint32_t count, uint32_t *capacity, size_t size);

typedef struct {
  uint32_t start, size; // of its key, in `words`
  uint32_t hash, older; // 1 + the id of the entry before it in its bucket, or 0
  uint32_t newest;      // the same for the last entry of the bucket that has this entry's number
  uint32_t value;       // the user's; it starts as 0
} TableEntry;

// Zero-initialize to start.
typedef struct {
  TableEntry *entries;
  uint32_t *words;
  uint32_t count, capacity, word_count, word_capacity;
} Table;

// The id of a key of whole words. A new key's is the old `count`. After a failure it is 0, which may not
// exist.
uint32_t table_intern(Vm *vm, Table *table, const void *key, size_t size);

static inline const void *table_key(const Table *table, uint32_t id) {
  return table->words + table->entries[id].start;
}

// Leaves it empty.
void table_free(Vm *vm, Table *table);
