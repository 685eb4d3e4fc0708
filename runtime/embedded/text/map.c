// The stage that replaces characters by a table, which is all that BERT's and SentencePiece's normalizers do.
#include "runtime/embedded/text/encoder.h"

#include <string.h>

// What replaces the shortest key that the bytes start with, or NULL.
static const char *find_form(const TextMap *map, const TextPiece *piece, size_t at, size_t end) {
  for (const TextTrieNode *node = map->nodes; node && at < end;) {
    node = text_trie_child(map->nodes, node, piece->bytes[at++]);
    if (node && node->id != TEXT_NO_TOKEN) return map->forms + node->id;
  }
  return NULL;
}

static size_t skip_marks(const TextMap *map, const TextPiece *piece, size_t at) {
  size_t next = at;
  while (at < piece->size && piece->bytes[at] >= 0x80 &&
         text_class_after(&map->classes, piece, &next) == TEXT_MAP_MARK)
    at = next;
  return at;
}

// Returns the size of the result. Without a draft, it only measures. As in the `tokenizers` library, a short
// cluster is replaced whole if any start of it has a form, and any other goes character by character.
static uint64_t rewrite(const TextMap *map, const TextPiece *piece, TextDraft *draft) {
  uint64_t total = 0;
  for (size_t at = 0, cluster_end = 0; at < piece->size;) {
    size_t begin = at;
    unsigned class = text_class_after(&map->classes, piece, &at);
    if (class == TEXT_MAP_DROPPED) continue;
    size_t end = at;
    if (begin >= cluster_end) {
      cluster_end = class == TEXT_MAP_CONTROL ? at : skip_marks(map, piece, at);
      if (cluster_end - begin <= TEXT_MAX_CLUSTER) end = cluster_end;
    }
    const char *form = find_form(map, piece, begin, end);
    if (form) at = end;
    size_t size = form ? strlen(form) : at - begin, margin = class == TEXT_MAP_ISOLATED;
    total += size + 2 * margin;
    if (!draft) continue;
    bool is_plain = text_is_plain(piece, begin, at);
    text_draft_add(draft, (const uint8_t *)" ", margin, is_plain);
    text_draft_add(draft, form ? (const uint8_t *)form : piece->bytes + begin, size, is_plain);
    text_draft_add(draft, (const uint8_t *)" ", margin, is_plain);
  }
  return total;
}

bool text_run_map(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece) {
  uint64_t size = rewrite(&stage->map, piece, NULL);
  if (!size) return true;
  TextDraft draft;
  if (!text_draft_begin(encoder, stage, 0, size, &draft)) return false;
  rewrite(&stage->map, piece, &draft);
  return text_draft_feed(encoder, stage, piece, &draft);
}
