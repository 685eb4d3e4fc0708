// Runs a grammar a byte at a time. A state is one of Earley's sets of items, so alternatives that begin alike
// cost no more than one. Equal sets share a number and their steps are cached, which makes a lazy DFA.
#pragma once

#include "runtime/embedded/chat/grammar/grammar.h"
#include "runtime/embedded/chat/schema/table.h"

// A state never changes, so matching can go on from any earlier one until automaton_collect.
typedef uint32_t State;
enum { STATE_DEAD = 0, CACHED_ROWS = 256 };

#define ORIGIN_HERE UINT32_MAX // the state that holds the item

// A byte that may come next, a repeat that waits for its rule, or the end.
typedef struct {
  Part part;
  uint32_t count; // of a repeat: times so far
  State origin;   // where the rule that holds it began
} Item;

typedef struct {
  State state;
  uint32_t steps[256]; // 1 + the next state, or 0 if not known
} Row;

typedef struct {
  Table states;
  uint32_t kept_words; // of `states`, after the last collection
  Item *items;         // the set being made
  uint32_t *older;     // for each of those, the last before it that has the same part
  uint32_t item_count, item_capacity, older_capacity;
  Row rows[CACHED_ROWS];
} Automaton;

// After a failure, these give STATE_DEAD.
State automaton_start(Grammar *grammar, Part part);
State automaton_learn_step(Grammar *grammar, State state, uint8_t byte);
State automaton_step_in_tag(Grammar *grammar, State state, uint8_t byte);

static inline State automaton_step(Grammar *grammar, const Automaton *automaton, State state, uint8_t byte) {
  const Row *row = &automaton->rows[state % CACHED_ROWS];
  return row->state == state && row->steps[byte] ? row->steps[byte] - 1
                                                 : automaton_learn_step(grammar, state, byte);
}

// The state as if its repeats had only just reached their least counts. It allows all that `state` does, and
// the same among texts of up to `*room` characters.
State automaton_relax(Grammar *grammar, State state, uint32_t *room);

// They last until the next step.
const Item *automaton_items(const Automaton *automaton, State state, const Item **end);

// Whether the state has an item of this NodeKind.
bool automaton_has(const Grammar *grammar, State state, uint32_t kind);

// Forgets the states that `kept` does not need, and returns its new number.
State automaton_collect(Grammar *grammar, State kept);

// What both `first` and `second` match, or with `subtracts` what only `first` does. They must be wholly
// defined, lead to an `end` from part_open_end, and not be recursive. If that takes more than `most_pairs`
// pairs of states, or much of what is left of the grammar's budget, the result is just `first`.
Part part_narrow(Grammar *grammar, Part first, Part second, bool subtracts, uint32_t most_pairs, Part end);

// The texts that the JSON strings of `strings` stand for, then `next`. It is as part_narrow's `first`, but
// leads to PART_END. PART_NEVER if that takes too many states.
Part part_unquote(Grammar *grammar, Part strings, Part next);
