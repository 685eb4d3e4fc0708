// A grammar's life: building, starting and moving on.
#include "runtime/embedded/chat/grammar/characters.h"
#include "runtime/embedded/chat/grammar/mask.h"
#include "runtime/embedded/core/support.h"

enum {
  MAX_BUILDING_MEMORY = 64 << 20,
  SPARE_WORDS = 1 << 18, // of states, between collections
};

static ingot_status report(const Grammar *grammar, ingot_error *error) {
  ingot_status status = grammar->vm.status;
  if (status == INGOT_OK) return INGOT_OK;
  if (*grammar->error.message) return ingot_fail(error, status, "%s", grammar->error.message);
  // The Vm gives one status whether the host's memory or its own allowance ran out.
  if (status == INGOT_ERROR_MEMORY && grammar->vm.memory_left > MAX_BUILDING_MEMORY / 2)
    return out_of_memory(error);
  return ingot_fail(error, INGOT_ERROR_ARGUMENT,
                    "the schema or the list of choices is too large, deep or ambiguous");
}

static Part rule_of_ranges(Grammar *grammar, const char *pairs) {
  Part rule = rule_declare(grammar);
  grammar_define(grammar, rule, part_ranges(grammar, pairs, rule_end(rule)));
  return rule;
}

static void add_common_rules(Grammar *grammar) {
  grammar_declare(grammar);
  grammar_declare(grammar);
  if (grammar->vm.status) return;
  grammar->nodes[PART_NEVER].kind = NODE_NEVER;
  grammar->nodes[PART_END].kind = NODE_END;
  grammar->digit = rule_of_ranges(grammar, "09");
  grammar->blank = rule_of_ranges(grammar, "  \t\t");
  grammar->character = rule_declare(grammar);
  grammar_define(grammar, grammar->character, string_any_character(grammar, rule_end(grammar->character)));
  grammar->character_end = grammar->node_count;
}

ingot_status grammar_create(const Vocabulary *vocabulary, Grammar **grammar, ingot_error *error) {
  const ingot_allocator *allocator = &vocabulary->info->allocator;
  Grammar *made = *grammar = ingot_allocate(allocator, 1, sizeof *made);
  if (!made) return out_of_memory(error);
  made->vocabulary = vocabulary;
  made->vm = (Vm){.allocator = *allocator, .memory_left = MAX_BUILDING_MEMORY, .steps_left = MAX_STEPS};
  made->masks = ingot_allocate(allocator, vocabulary->mask_words, CACHED_MASKS * sizeof *made->masks);
  add_common_rules(made);
  if (made->masks && !made->vm.status) return INGOT_OK;
  grammar_free(made);
  *grammar = NULL;
  return out_of_memory(error);
}

void grammar_free(Grammar *grammar) {
  if (!grammar) return;
  vm_finish(&grammar->vm);
  table_free(&grammar->vm, &grammar->automaton.states);
  void *blocks[] = {grammar->automaton.items, grammar->automaton.older, grammar->nodes,
                    grammar->controls,        grammar->masks,           grammar};
  const ingot_allocator *allocator = &grammar->vocabulary->info->allocator;
  for (size_t i = 0; i < COUNT_OF(blocks); i++) ingot_release(allocator, blocks[i]);
}

static void collect_states(Grammar *grammar) {
  grammar->state = automaton_collect(grammar, grammar->state);
  memset(grammar->mask_states, 0, sizeof grammar->mask_states);
}

ingot_status grammar_start(Grammar *grammar, Part part, ingot_error *error) {
  if (!grammar->is_built) {
    rules_prune(grammar);
    vm_finish(&grammar->vm);
    if (grammar->automaton.states.count) collect_states(grammar); // those were made before the pruning
    grammar->is_built = true;
  }
  grammar->vm.steps_left = MAX_STEPS;
  grammar->state = automaton_start(grammar, part);
  if (grammar->state == STATE_DEAD)
    grammar_refuse(grammar, "no reply can satisfy the schema or the list of choices");
  return report(grammar, error);
}

bool grammar_is_complete(const Grammar *grammar) { return automaton_has(grammar, grammar->state, NODE_END); }
bool grammar_can_continue(const Grammar *grammar) {
  return automaton_has(grammar, grammar->state, NODE_BYTE);
}

ingot_status grammar_mask(Grammar *grammar, uint32_t *allowed, ingot_error *error) {
  if (!grammar->vm.status) mask_fill(grammar, grammar->state, allowed);
  return report(grammar, error);
}

ingot_status grammar_mask_after(Grammar *grammar, const uint32_t *tokens, size_t count, uint32_t *allowed,
                                ingot_error *error) {
  grammar->vm.steps_left = MAX_STEPS;
  State state = grammar->state;
  for (size_t i = 0; i < count && state != STATE_DEAD; i++)
    state = state_after_token(grammar, state, tokens[i]);
  if (!grammar->vm.status && state != STATE_DEAD) mask_fill(grammar, state, allowed);
  return report(grammar, error);
}

ingot_status grammar_accept(Grammar *grammar, uint32_t token, ingot_error *error) {
  TRY(report(grammar, error));
  grammar->vm.steps_left = MAX_STEPS;
  State next = state_after_token(grammar, grammar->state, token);
  TRY(report(grammar, error));
  if (next == STATE_DEAD)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "token %u does not fit the form of the reply", token);
  grammar->state = next;
  if (grammar->automaton.states.word_count > 2 * grammar->automaton.kept_words + SPARE_WORDS)
    collect_states(grammar);
  return report(grammar, error);
}

bool grammar_accept_text(Grammar *grammar, const char *text, size_t size) {
  State state = grammar->state;
  for (size_t i = 0; i < size && state; i++)
    state = automaton_step(grammar, &grammar->automaton, state, (uint8_t)text[i]);
  if (state) grammar->state = state;
  return state != STATE_DEAD;
}
