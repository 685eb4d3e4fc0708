// The stage that cuts text into words, with an automaton that the compiler made from a pattern.
#include "runtime/embedded/text/encoder.h"

#include <string.h>

typedef struct {
  TextEncoder *encoder;
  const TextStage *stage;
  const TextPiece *piece;
  uint16_t *visited; // by position: the state in which a scan last reached it
  size_t begin, end; // the word that is being gathered
  bool ends_in_match;
} Splitter;

// Where the match that starts at `at` ends; `at` itself if there is none.
static size_t scan(const Splitter *splitter, size_t at) {
  const TextSplit *split = &splitter->stage->split;
  const TextPiece *piece = splitter->piece;
  size_t end = at;
  uint16_t state = TEXT_STATE_START;
  while (at < piece->size) {
    size_t before = at;
    unsigned column = text_class_after(&split->classes, piece, &at);
    uint16_t transition = split->transitions[(size_t)state * split->columns + column];
    if (transition & TEXT_MATCH_ENDS) end = before;
    state = transition & TEXT_STATE_MASK;
    // An earlier scan that was here in this state found nothing further on. Stopping keeps a long run
    // that fails at its very end from being read again from each of its characters.
    if (state == TEXT_STATE_DEAD || splitter->visited[at] == state) return end;
    splitter->visited[at] = state;
  }
  uint16_t last = split->transitions[(size_t)state * split->columns + split->columns - 1];
  return last & TEXT_MATCH_ENDS ? at : end;
}

static bool finish_word(Splitter *splitter) {
  size_t begin = splitter->begin;
  splitter->begin = splitter->end;
  if (splitter->stage->split.rules & (splitter->ends_in_match ? TEXT_DROP_MATCH : TEXT_DROP_GAP)) return true;
  return text_feed(splitter->encoder, splitter->stage + 1, splitter->piece, begin, splitter->end);
}

// Takes the text up to `end` as the next span, unless that is empty.
static bool add_span(Splitter *splitter, size_t end, bool is_match) {
  if (end == splitter->end) return true;
  uint32_t join = TEXT_JOIN_GAP_MATCH;
  if (splitter->ends_in_match) join = is_match ? TEXT_JOIN_MATCH_MATCH : TEXT_JOIN_MATCH_GAP;
  if (!(splitter->stage->split.rules & join) && !finish_word(splitter)) return false;
  splitter->end = end;
  splitter->ends_in_match = is_match;
  return true;
}

bool text_run_split(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece) {
  uint16_t *visited = text_scratch(encoder, stage, piece->size + 1, sizeof *visited);
  if (!visited) return false;
  memset(visited, TEXT_STATE_DEAD, (piece->size + 1) * sizeof *visited);
  Splitter splitter = {encoder, stage, piece, visited};
  for (size_t at = 0; at < piece->size;) {
    size_t end = scan(&splitter, at);
    if (end == at) {
      text_class_after(&stage->split.classes, piece, &at);
      continue;
    }
    if (!add_span(&splitter, at, false) || !add_span(&splitter, end, true)) return false;
    at = end;
  }
  return add_span(&splitter, piece->size, false) && finish_word(&splitter);
}
