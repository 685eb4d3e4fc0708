#include "compiler/tokenizer/tables.h"

#include "compiler/tokenizer/tokenizer_builder.h"

#include <stdlib.h>

// The sorted keys below a node. They share their first `depth` bytes.
typedef struct {
  size_t begin, end, depth;
} Branch;

static int compare_keys(const void *first, const void *second) {
  const TrieKey *a = first;
  const TrieKey *b = second;
  int order = tokenizer_compare_text(a->text, a->size, b->text, b->size);
  return order ? order : (a->id > b->id) - (a->id < b->id);
}

// Builds breadth first, so that each node's children lie side by side.
const TextTrieNode *tokenizer_write_trie(Arena *arena, TrieKeys keys, Bytes *body) {
  if (keys.count) qsort(keys.items, keys.count, sizeof *keys.items, compare_keys);
  LIST(TextTrieNode) nodes = {0};
  LIST(Branch) branches = {0};
  PUSH(arena, nodes, (TextTrieNode){.id = TEXT_NO_TOKEN});
  PUSH(arena, branches, (Branch){0, keys.count, 0});
  for (size_t i = 0; i < nodes.count; i++) {
    Branch branch = branches.items[i];
    size_t key = branch.begin;
    if (key < branch.end && keys.items[key].size == branch.depth) {
      nodes.items[i].id = keys.items[key].id;
      nodes.items[i].options = keys.items[key].options;
    }
    while (key < branch.end && keys.items[key].size == branch.depth) key++;
    nodes.items[i].first_child = (uint32_t)nodes.count;
    while (key < branch.end) {
      size_t first = key;
      char byte = keys.items[first].text[branch.depth];
      while (key < branch.end && keys.items[key].text[branch.depth] == byte) key++;
      PUSH(arena, nodes, (TextTrieNode){.id = TEXT_NO_TOKEN, .byte = (uint8_t)byte});
      PUSH(arena, branches, (Branch){first, key, branch.depth + 1});
      nodes.items[i].child_count++;
    }
  }
  tokenizer_write_array(arena, body, nodes.items, nodes.count, sizeof *nodes.items);
  return nodes.items;
}

void tokenizer_write_classes(Arena *arena, const CharSet *sets, size_t count, Bytes *body) {
  CharClasses classes;
  unicode_partition(arena, sets, count, &classes);
  for (size_t i = 0; i < classes.runs.count; i++) {
    uint32_t first = classes.runs.items[i] >> TEXT_CLASS_BITS, class = (uint32_t)count - 1;
    while (class && !unicode_set_contains(sets[class], first)) class --;
    classes.runs.items[i] = first << TEXT_CLASS_BITS | class;
  }
  tokenizer_write_array(arena, body, classes.runs.items, classes.runs.count, sizeof *classes.runs.items);
}
