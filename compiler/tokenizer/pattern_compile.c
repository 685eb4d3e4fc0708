// Turns a pattern into a graph of steps, and that into a deterministic automaton.
//
// A state is the list of steps at which a backtracking matcher could be, in the order in which it would try
// them. When one reaches the end of the pattern, those after it are dropped: hence the first alternative
// wins, not the longest. Steps that read nothing are followed only once the next character is known, which
// settles lookahead.
#include "compiler/tokenizer/pattern.h"

#include "runtime/embedded/text/format.h"

#include <string.h>

enum { MAX_STEPS = 4096, MAX_STATES = 4096, MATCHED = 0 };

// Tests a character and goes on to `next`; or, with no test, tries `next` and then `otherwise`.
typedef struct {
  const Pattern *test;
  uint32_t next, otherwise;
  const bool *passes; // by column
} Step;

typedef struct {
  uint32_t *steps;
  size_t count;
} State;

typedef struct {
  Arena *arena;
  LIST(Step) steps;
  LIST(State) states;

  // The transition that is being worked out.
  uint32_t column;
  bool visited[MAX_STEPS];
  uint32_t reached[MAX_STEPS];
  size_t reached_count;
} Builder;

static uint32_t add_step(Builder *builder, const Pattern *test, uint32_t next, uint32_t otherwise) {
  PUSH(builder->arena, builder->steps, (Step){test, next, otherwise});
  return (uint32_t)builder->steps.count - 1;
}

static uint32_t add_pattern(Builder *builder, const Pattern *pattern, uint32_t next);

static uint32_t add_repeat(Builder *builder, const Pattern *repeat, uint32_t next) {
  const Pattern *part = repeat->parts.items[0];
  uint32_t entry = next;
  if (repeat->most == PATTERN_UNBOUNDED) {
    entry = add_step(builder, NULL, next, next);
    uint32_t body = add_pattern(builder, part, entry);
    builder->steps.items[entry].next = body;
  } else {
    for (uint32_t i = repeat->least; i < repeat->most; i++)
      entry = add_step(builder, NULL, add_pattern(builder, part, entry), next);
  }
  for (uint32_t i = 0; i < repeat->least; i++) entry = add_pattern(builder, part, entry);
  return entry;
}

// Adds steps that match `pattern` and go on to `next`. Returns the first of them.
static uint32_t add_pattern(Builder *builder, const Pattern *pattern, uint32_t next) {
  if (builder->steps.count > MAX_STEPS) return next; // pattern_compile reports it
  size_t left = pattern->parts.count;
  switch (pattern->kind) {
  case PATTERN_SEQUENCE:
    while (left) next = add_pattern(builder, pattern->parts.items[--left], next);
    return next;
  case PATTERN_CHOICE: {
    uint32_t entry = add_pattern(builder, pattern->parts.items[--left], next);
    while (left)
      entry = add_step(builder, NULL, add_pattern(builder, pattern->parts.items[--left], next), entry);
    return entry;
  }
  case PATTERN_REPEAT: return add_repeat(builder, pattern, next);
  default: return add_step(builder, pattern, next, next);
  }
}

// Finds the classes of characters that the steps tell apart, and which of them pass each step.
static bool classify(Builder *builder, PatternAutomaton *automaton) {
  LIST(CharSet) sets = {0};
  for (size_t i = 0; i < builder->steps.count; i++) {
    const Pattern *test = builder->steps.items[i].test;
    if (!test) continue;
    bool repeated = sets.count && sets.items[sets.count - 1].items == test->set.items;
    if (!repeated) PUSH(builder->arena, sets, test->set);
  }
  CharClasses *classes = &automaton->classes;
  if (!unicode_partition(builder->arena, sets.items, sets.count, classes)) return false;
  automaton->columns = (uint32_t)classes->examples.count + 1;

  for (size_t i = 0; i < builder->steps.count; i++) {
    Step *step = &builder->steps.items[i];
    if (!step->test) continue;
    bool *passes = NEW(builder->arena, bool, automaton->columns);
    for (size_t column = 0; column < automaton->columns; column++) {
      bool at_end = column == classes->examples.count;
      bool member = !at_end && unicode_set_contains(step->test->set, classes->examples.items[column]);
      passes[column] = member != (step->test->kind == PATTERN_NOT_BEFORE);
    }
    step->passes = passes;
  }
  return true;
}

// Notes where reading the character leads from a step. Returns true, and stops, on a match before it.
static bool follow(Builder *builder, uint32_t index) {
  if (index == MATCHED) return true;
  if (builder->visited[index]) return false;
  builder->visited[index] = true;
  const Step *step = &builder->steps.items[index];
  if (!step->test) return follow(builder, step->next) || follow(builder, step->otherwise);
  if (!step->passes[builder->column]) return false;
  if (step->test->kind != PATTERN_CHARACTER) return follow(builder, step->next);
  builder->reached[builder->reached_count++] = step->next;
  return false;
}

static size_t find_or_add_state(Builder *builder, const uint32_t *steps, size_t count) {
  for (size_t i = 0; i < builder->states.count; i++) {
    State known = builder->states.items[i];
    if (known.count == count && memcmp(known.steps, steps, count * sizeof *steps) == 0) return i;
  }
  State state = {NEW(builder->arena, uint32_t, count), count};
  memcpy(state.steps, steps, count * sizeof *steps);
  PUSH(builder->arena, builder->states, state);
  return builder->states.count - 1;
}

static uint16_t find_transition(Builder *builder, State state, uint32_t column) {
  builder->column = column;
  builder->reached_count = 0;
  memset(builder->visited, 0, builder->steps.count * sizeof *builder->visited);
  bool matched = false;
  for (size_t i = 0; i < state.count && !matched; i++) matched = follow(builder, state.steps[i]);
  size_t next = find_or_add_state(builder, builder->reached, builder->reached_count);
  return (uint16_t)(next | (matched ? TEXT_MATCH_ENDS : 0));
}

bool pattern_compile(Arena *arena, const Pattern *pattern, PatternAutomaton *automaton, Error *error) {
  if (pattern_can_be_empty(pattern)) return fail(error, "a pattern that matches empty text is not supported");
  *automaton = (PatternAutomaton){0};
  Builder *builder = NEW(arena, Builder, 1);
  builder->arena = arena;
  add_step(builder, NULL, MATCHED, MATCHED);
  uint32_t entry = add_pattern(builder, pattern, MATCHED);
  if (builder->steps.count > MAX_STEPS) return fail(error, "the pattern has over %d steps", MAX_STEPS);
  if (!classify(builder, automaton))
    return fail(error, "the pattern tells over %d kinds of character apart", TEXT_CLASS_MASK + 1);

  find_or_add_state(builder, &entry, 0); // TEXT_STATE_DEAD
  find_or_add_state(builder, &entry, 1); // TEXT_STATE_START
  for (size_t state = 0; state < builder->states.count; state++) {
    if (builder->states.count > MAX_STATES)
      return fail(error, "the pattern needs over %d states", MAX_STATES);
    for (uint32_t column = 0; column < automaton->columns; column++) {
      uint16_t transition = find_transition(builder, builder->states.items[state], column);
      PUSH(arena, automaton->transitions, transition);
    }
  }
  return true;
}
