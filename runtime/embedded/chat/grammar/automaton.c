#include "runtime/embedded/chat/grammar/rules.h"
#include "runtime/embedded/core/support.h"

#define NO_ITEM UINT32_MAX

enum { FEW_PAIRS = 128, MAX_UNQUOTED_STATES = 4096 };

const Item *automaton_items(const Automaton *automaton, State state, const Item **end) {
  const Item *items = table_key(&automaton->states, state);
  *end = items + automaton->states.entries[state].size / (sizeof(Item) / sizeof(uint32_t));
  return items;
}

bool automaton_has(const Grammar *grammar, State state, uint32_t kind) {
  if (state == STATE_DEAD) return false;
  for (const Item *end, *item = automaton_items(&grammar->automaton, state, &end); item < end; item++)
    if (grammar->nodes[item->part].kind == kind) return true;
  return false;
}

static State origin_of(const Item *item, State holder) {
  return item->origin == ORIGIN_HERE ? holder : item->origin;
}

static void add_item(Grammar *grammar, Part part, uint32_t count, State origin) {
  Automaton *set = &grammar->automaton;
  Node *node = &grammar->nodes[part];
  if (node->kind == NODE_NEVER) return;
  // What an earlier set left in the node points past this one's items, or at another part's.
  uint32_t newest = node->newest_item, steps = 1;
  if (newest >= set->item_count || set->items[newest].part != part) newest = NO_ITEM;
  uint32_t same = newest;
  for (; same != NO_ITEM && (set->items[same].count != count || set->items[same].origin != origin); steps++)
    same = set->older[same];
  if (set->item_count >= set->item_capacity) {
    set->items =
        array_reserve(&grammar->vm, set->items, set->item_count + 1, &set->item_capacity, sizeof(Item));
    set->older =
        array_reserve(&grammar->vm, set->older, set->item_count + 1, &set->older_capacity, sizeof(uint32_t));
  }
  if (!vm_spend(&grammar->vm, steps) || same != NO_ITEM) return;
  node->newest_item = set->item_count++;
  set->items[node->newest_item] = (Item){part, count, origin};
  set->older[node->newest_item] = newest;
}

// An unbounded repeat stops counting at its least, so that its states recur.
static void resume_repeats(Grammar *grammar, Part rule, State origin) {
  for (const Item *end, *item = automaton_items(&grammar->automaton, origin, &end); item < end; item++) {
    const Node *node = &grammar->nodes[item->part];
    if (node->kind != NODE_REPEAT || node->other != rule) continue;
    bool counts = node->most != UNBOUNDED || item->count < node->least;
    add_item(grammar, item->part, item->count + counts, origin_of(item, origin));
  }
}

// Adds what follows from the item without a byte.
static void expand(Grammar *grammar, Item item) {
  const Node *node = &grammar->nodes[item.part];
  if (node->kind == NODE_EITHER) {
    add_item(grammar, node->next, 0, item.origin);
    add_item(grammar, node->other, 0, item.origin);
  } else if (node->kind == NODE_REPEAT) {
    if (item.count >= node->least) add_item(grammar, node->next, 0, item.origin);
    if (item.count < node->most) add_item(grammar, node->other, 0, ORIGIN_HERE);
  } else if (node->kind == NODE_RETURN && item.origin != ORIGIN_HERE) {
    resume_repeats(grammar, item.part - 1, item.origin);
  }
}

static bool is_kept(const Node *node, const Item *item) {
  return node->kind == NODE_REPEAT ? item->count < node->most
                                   : node->kind == NODE_BYTE || node->kind == NODE_END;
}

static State keep_state(Grammar *grammar) {
  Automaton *set = &grammar->automaton;
  if (set->item_count == 0) return STATE_DEAD;
  uint32_t kept = 0;
  for (uint32_t i = 0; i < set->item_count; i++)
    if (is_kept(&grammar->nodes[set->items[i].part], &set->items[i])) set->items[kept++] = set->items[i];
  set->item_count = 0;
  return table_intern(&grammar->vm, &set->states, set->items, kept * sizeof(Item));
}

static State finish_state(Grammar *grammar) {
  Automaton *set = &grammar->automaton;
  for (uint32_t i = 0; i < set->item_count; i++) expand(grammar, set->items[i]);
  return keep_state(grammar);
}

State automaton_start(Grammar *grammar, Part part) {
  table_intern(&grammar->vm, &grammar->automaton.states, "", 0); // STATE_DEAD
  if (grammar->vm.status) return STATE_DEAD;
  add_item(grammar, part, 0, STATE_DEAD);
  return finish_state(grammar);
}

// Also narrows `same` to the bytes around this one that have the same effect.
static State step(Grammar *grammar, State state, uint8_t byte, uint8_t flags, int same[2]) {
  const Item *end, *item = automaton_items(&grammar->automaton, state, &end);
  if (!vm_spend(&grammar->vm, (uint64_t)(end - item))) return STATE_DEAD;
  for (; item < end; item++) {
    const Node *node = &grammar->nodes[item->part];
    if (node->kind != NODE_BYTE || (node->flags & flags) != flags) continue;
    int low = byte < node->low ? 0 : byte > node->high ? node->high + 1 : node->low;
    int high = byte < node->low ? node->low - 1 : byte > node->high ? UINT8_MAX : node->high;
    same[0] = larger(same[0], low);
    same[1] = smaller(same[1], high);
    if (byte >= node->low && byte <= node->high) add_item(grammar, node->next, 0, origin_of(item, state));
  }
  return finish_state(grammar);
}

State automaton_learn_step(Grammar *grammar, State state, uint8_t byte) {
  int same[2] = {0, UINT8_MAX};
  State next = step(grammar, state, byte, 0, same);
  Row *row = &grammar->automaton.rows[state % CACHED_ROWS];
  if (row->state != state) memset(row, 0, sizeof *row);
  row->state = state;
  for (int i = same[0]; i <= same[1]; i++) row->steps[i] = next + 1;
  return next;
}

State automaton_step_in_tag(Grammar *grammar, State state, uint8_t byte) {
  return step(grammar, state, byte, NODE_IN_TAG, (int[2]){0});
}

State automaton_relax(Grammar *grammar, State state, uint32_t *room) {
  *room = UNBOUNDED;
  for (const Item *end, *item = automaton_items(&grammar->automaton, state, &end); item < end; item++) {
    const Node *node = &grammar->nodes[item->part];
    if (item->count > node->least) *room = smaller(*room, node->most - item->count);
    add_item(grammar, item->part, smaller(item->count, node->least), item->origin);
  }
  return keep_state(grammar);
}

// A state's origins are older than it, so one pass down marks and one pass up renumbers.
State automaton_collect(Grammar *grammar, State kept) {
  Automaton *automaton = &grammar->automaton;
  TableEntry *entries = automaton->states.entries;
  entries[STATE_DEAD].value = entries[kept].value = true;
  for (State state = kept; state; state--)
    for (const Item *end, *item = automaton_items(automaton, state, &end); entries[state].value && item < end;
         item++)
      entries[origin_of(item, state)].value = true;

  Table fresh = {0};
  for (State state = 0; state <= kept; state++) {
    if (!entries[state].value) continue;
    const Item *end;
    Item *items = (Item *)automaton_items(automaton, state, &end);
    for (Item *item = items; item < end; item++)
      if (item->origin != ORIGIN_HERE) item->origin = entries[item->origin].value;
    entries[state].value = table_intern(&grammar->vm, &fresh, items, (size_t)(end - items) * sizeof *items);
  }
  kept = entries[kept].value;
  table_free(&grammar->vm, &automaton->states);
  automaton->states = fresh;
  automaton->kept_words = fresh.word_count;
  memset(automaton->rows, 0, sizeof automaton->rows);
  return kept;
}

// The part that stands for a pair of states.
static Part part_of_pair(Grammar *grammar, Table *pairs, State first, State second, bool subtracts) {
  if (first == STATE_DEAD || (second == STATE_DEAD && !subtracts)) return PART_NEVER;
  uint32_t id = table_intern(&grammar->vm, pairs, (State[]){first, second}, 2 * sizeof(State));
  if (grammar->vm.status) return PART_NEVER;
  if (!pairs->entries[id].value) pairs->entries[id].value = grammar_declare(grammar);
  return pairs->entries[id].value;
}

static Part steps_of_pair(Grammar *grammar, Table *pairs, State first, State second, bool subtracts) {
  const Automaton *automaton = &grammar->automaton;
  Part steps = PART_NEVER;
  State run[2] = {STATE_DEAD, STATE_DEAD};
  for (uint32_t byte = 0, run_start = 0; byte <= UINT8_MAX; byte++) { // no grammar takes the last byte
    State next[2] = {automaton_step(grammar, automaton, first, (uint8_t)byte)};
    if (next[0]) next[1] = automaton_step(grammar, automaton, second, (uint8_t)byte);
    if (next[0] == run[0] && next[1] == run[1]) continue;
    Part target = part_of_pair(grammar, pairs, run[0], run[1], subtracts);
    steps = grammar_either(grammar, steps, part_range(grammar, run_start, byte - 1, target));
    memcpy(run, next, sizeof run);
    run_start = byte;
  }
  return steps;
}

Part part_narrow(Grammar *grammar, Part first, Part second, bool subtracts, uint32_t most_pairs, Part end) {
  uint32_t node_count = grammar->node_count;
  bool is_tight = grammar->vm.steps_left < MAX_STEPS / 2 || node_count > MAX_NODES / 4;
  if (is_tight && most_pairs != UNBOUNDED) most_pairs = FEW_PAIRS;
  Table pairs = {0};
  State start = automaton_start(grammar, first);
  Part whole = part_of_pair(grammar, &pairs, start, automaton_start(grammar, second), subtracts);
  for (uint32_t id = 0; id < pairs.count && pairs.count <= most_pairs && vm_spend(&grammar->vm, 256); id++) {
    const State *pair = table_key(&pairs, id);
    bool ends =
        automaton_has(grammar, pair[0], NODE_END) && automaton_has(grammar, pair[1], NODE_END) != subtracts;
    Part steps = steps_of_pair(grammar, &pairs, pair[0], pair[1], subtracts);
    grammar_define(grammar, pairs.entries[id].value, grammar_either(grammar, steps, ends ? end : PART_NEVER));
  }
  if (pairs.count > most_pairs) {
    grammar->node_count = node_count;
    whole = first;
  }
  table_free(&grammar->vm, &pairs);
  return whole;
}

// The state after a byte of a string's text, which JSON may have to escape.
static State step_unquoted(Grammar *grammar, State state, uint8_t byte) {
  static const char MEANINGS[] = "\"\\\n\r\t", LETTERS[] = "\"\\nrt";
  const char *meaning = byte ? strchr(MEANINGS, byte) : NULL;
  if (meaning) state = automaton_step(grammar, &grammar->automaton, state, '\\');
  return automaton_step(grammar, &grammar->automaton, state,
                        meaning ? (uint8_t)LETTERS[meaning - MEANINGS] : byte);
}

Part part_unquote(Grammar *grammar, Part strings, Part next) {
  uint32_t node_count = grammar->node_count;
  Table pairs = {0}; // the second of each is STATE_DEAD
  State start = automaton_start(grammar, strings);
  if (start) start = automaton_step(grammar, &grammar->automaton, start, '"');
  Part whole = part_of_pair(grammar, &pairs, start, STATE_DEAD, true);
  for (uint32_t id = 0; id < pairs.count && pairs.count <= MAX_UNQUOTED_STATES && vm_spend(&grammar->vm, 256);
       id++) {
    State state = *(const State *)table_key(&pairs, id), run = STATE_DEAD;
    State closed = automaton_step(grammar, &grammar->automaton, state, '"');
    Part steps = automaton_has(grammar, closed, NODE_END) ? next : PART_NEVER;
    for (uint32_t byte = 0, run_start = 0; byte <= UINT8_MAX; byte++) {
      State after = step_unquoted(grammar, state, (uint8_t)byte);
      if (after == run) continue;
      Part target = part_of_pair(grammar, &pairs, run, STATE_DEAD, true);
      steps = grammar_either(grammar, steps, part_range(grammar, run_start, byte - 1, target));
      run = after;
      run_start = byte;
    }
    grammar_define(grammar, pairs.entries[id].value, steps);
  }
  if (pairs.count > MAX_UNQUOTED_STATES) {
    grammar->node_count = node_count;
    whole = PART_NEVER;
  }
  table_free(&grammar->vm, &pairs);
  return whole;
}
