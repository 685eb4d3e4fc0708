#include "runtime/embedded/chat/schema/table.h"

#include "runtime/embedded/core/base.h"

#include <string.h>

enum { MAX_ARRAY_BYTES = 64 << 20, FIRST_CAPACITY = 64 };

void *array_reserve(Vm *vm, void *items, uint32_t count, uint32_t *capacity, size_t size) {
  if (items && count <= *capacity) return items;
  if (count > MAX_ARRAY_BYTES / size) vm_spend(vm, UINT64_MAX);
  if (vm->status) return items;
  uint32_t larger = FIRST_CAPACITY;
  while (larger < count) larger *= 2;
  void *moved = ingot_allocate(&vm->allocator, larger, size);
  if (!moved) {
    vm->status = INGOT_ERROR_MEMORY;
    return items;
  }
  if (items) memcpy(moved, items, *capacity * size);
  ingot_release(&vm->allocator, items);
  *capacity = larger;
  return moved;
}

static uint32_t hash_of(const char *key, size_t size) {
  uint64_t hash = 0;
  for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
    uint32_t word;
    memcpy(&word, key + at, sizeof word);
    hash = (hash + word + 1) * 0x9e3779b97f4a7c15U;
  }
  return (uint32_t)(hash >> 32);
}

static uint32_t *bucket_of(const Table *table, uint32_t hash) {
  return &table->entries[hash & (table->capacity - 1)].newest;
}

static void link_entry(Table *table, uint32_t id) {
  uint32_t *bucket = bucket_of(table, table->entries[id].hash);
  table->entries[id].older = *bucket;
  *bucket = id + 1;
}

static bool make_room(Vm *vm, Table *table, uint32_t words) {
  uint32_t capacity = table->capacity;
  table->entries = array_reserve(vm, table->entries, table->count + 1, &table->capacity, sizeof(TableEntry));
  if (table->capacity != capacity) {
    for (uint32_t id = 0; id < table->count; id++) table->entries[id].newest = 0;
    for (uint32_t id = 0; id < table->count; id++) link_entry(table, id);
  }
  table->words =
      array_reserve(vm, table->words, table->word_count + words, &table->word_capacity, sizeof(uint32_t));
  return !vm->status;
}

uint32_t table_intern(Vm *vm, Table *table, const void *key, size_t size) {
  uint32_t hash = hash_of(key, size), words = (uint32_t)(size / sizeof(uint32_t));
  if (!make_room(vm, table, words)) return 0;
  for (uint32_t link = *bucket_of(table, hash); link; link = table->entries[link - 1].older)
    if (table->entries[link - 1].size == words && memcmp(table_key(table, link - 1), key, size) == 0)
      return link - 1;

  TableEntry *entry = &table->entries[table->count];
  *entry = (TableEntry){table->word_count, words, hash, .newest = entry->newest};
  memcpy(table->words + table->word_count, key, size);
  table->word_count += words;
  link_entry(table, table->count);
  return table->count++;
}

void table_free(Vm *vm, Table *table) {
  ingot_release(&vm->allocator, table->entries);
  ingot_release(&vm->allocator, table->words);
  *table = (Table){0};
}
