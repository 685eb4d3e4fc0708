// Three things spare a mask the walk over every token: strings take the plain tokens wholesale, costly masks
// are cached, and states that differ only in a count share one.
#include "runtime/embedded/chat/grammar/mask.h"

#include "runtime/embedded/core/support.h"

enum {
  COSTLY_WALK = 1024, // trie nodes
  LITTLE_ROOM = 8,    // characters; with less, walking is quicker than trying each longer token
};

// Allows the tokens of these siblings and their descendants, and returns how many nodes it tried.
static uint32_t walk(Grammar *grammar, const TrieNode *node, const TrieNode *end, State state,
                     uint32_t *allowed) {
  uint32_t tried = 0;
  for (; node < end; node += 1 + node->descendants, tried++) {
    State next = automaton_step(grammar, &grammar->automaton, state, (uint8_t)node->byte);
    if (next == STATE_DEAD) continue;
    if (node->token != NO_TOKEN) allow_token(allowed, node->token);
    if (node->descendants) tried += walk(grammar, node + 1, node + 1 + node->descendants, next, allowed);
  }
  return tried;
}

// If the plain tokens that are allowed are just those up to some length, that length; otherwise 0. A bounded
// repeat of any character is always followed by a quote, which no plain token has.
static uint32_t room_for_plain(const Grammar *grammar, State state) {
  uint32_t room = 0;
  bool has_others = false;
  for (const Item *end, *item = automaton_items(&grammar->automaton, state, &end); item < end; item++) {
    const Node *node = &grammar->nodes[item->part];
    if (node->flags & NODE_ANY_PLAIN) return MAX_PLAIN_LENGTH;
    if (node->kind == NODE_REPEAT && node->other == grammar->character)
      room = larger(room, node->most == UNBOUNDED ? UNBOUNDED : node->most - item->count);
    bool is_in_character = item->part >= grammar->character && item->part < grammar->character_end;
    if (is_in_character)
      has_others |= item->origin != ORIGIN_HERE;
    else if (node->kind == NODE_BYTE)
      has_others |= node->low != '"' || node->high != '"';
  }
  return room >= MAX_PLAIN_LENGTH ? MAX_PLAIN_LENGTH : has_others ? 0 : room;
}

State state_after_token(Grammar *grammar, State state, uint32_t token) {
  const Vocabulary *vocabulary = grammar->vocabulary;
  if (vocabulary_is_stop(vocabulary, token))
    return automaton_has(grammar, state, NODE_END) ? state : STATE_DEAD;
  bool is_tag = false;
  for (uint32_t i = 0; i < grammar->control_count; i++) is_tag |= grammar->controls[i] == token;
  size_t size;
  const char *bytes =
      is_tag ? ingot_token_bytes(vocabulary->pack, token, &size) : vocabulary_text(vocabulary, token, &size);
  if (!bytes) return STATE_DEAD;
  for (size_t i = 0; i < size && state; i++)
    state = is_tag ? automaton_step_in_tag(grammar, state, (uint8_t)bytes[i])
                   : automaton_step(grammar, &grammar->automaton, state, (uint8_t)bytes[i]);
  return state;
}

static void allow_each(Grammar *grammar, State state, const uint32_t *tokens, size_t count,
                       uint32_t *allowed) {
  for (size_t i = 0; i < count; i++)
    if (state_after_token(grammar, state, tokens[i])) allow_token(allowed, tokens[i]);
}

static void set_plain(const Vocabulary *vocabulary, uint32_t room, uint32_t *allowed) {
  const uint32_t *plain = plain_tokens(vocabulary), *fitting = short_tokens(vocabulary, room);
  for (uint32_t i = 0, words = vocabulary->mask_words; i < words; i++)
    allowed[i] = (allowed[i] & ~plain[i]) | (plain[i] & fitting[i]);
}

// Returns how many nodes of the tries it tried.
static uint32_t compute_mask(Grammar *grammar, State state, uint32_t *allowed) {
  const Vocabulary *vocabulary = grammar->vocabulary;
  const Trie *plain = &vocabulary->plain, *others = &vocabulary->others;
  uint32_t room = room_for_plain(grammar, state), tried = 0;
  memset(allowed, 0, vocabulary->mask_words * sizeof *allowed);
  if (room)
    set_plain(vocabulary, room, allowed);
  else
    tried = walk(grammar, plain->nodes, plain->nodes + plain->count, state, allowed);
  tried += walk(grammar, others->nodes, others->nodes + others->count, state, allowed);
  allow_each(grammar, state, grammar->controls, grammar->control_count, allowed);
  allow_each(grammar, state, vocabulary->info->stop_tokens, vocabulary->info->stop_token_count, allowed);
  return tried;
}

static void cached_mask(Grammar *grammar, State state, uint32_t *allowed) {
  uint32_t words = grammar->vocabulary->mask_words;
  for (uint32_t i = 0; i < CACHED_MASKS; i++) {
    if (grammar->mask_states[i] != state) continue;
    memcpy(allowed, grammar->masks + i * words, words * sizeof *allowed);
    return;
  }
  if (compute_mask(grammar, state, allowed) < COSTLY_WALK) return;
  uint32_t slot = grammar->masks_made++ % CACHED_MASKS;
  grammar->mask_states[slot] = state;
  memcpy(grammar->masks + slot * words, allowed, words * sizeof *allowed);
}

// Tries again each allowed token that may be longer than `room`.
static void trim_mask(Grammar *grammar, State state, uint32_t room, uint32_t *allowed) {
  const Vocabulary *vocabulary = grammar->vocabulary;
  const uint32_t *fitting = short_tokens(vocabulary, room);
  uint32_t plain_room = room_for_plain(grammar, state);
  if (plain_room) set_plain(vocabulary, plain_room, allowed);
  for (uint32_t i = 0; i < vocabulary->mask_words; i++) {
    for (uint32_t doubtful = allowed[i] & ~fitting[i]; doubtful; doubtful &= doubtful - 1) {
      uint32_t bit = (uint32_t)__builtin_ctz(doubtful);
      if (!state_after_token(grammar, state, 32 * i + bit)) allowed[i] &= ~(1U << bit);
    }
  }
}

void mask_fill(Grammar *grammar, State state, uint32_t *allowed) {
  uint32_t room;
  State relaxed = automaton_relax(grammar, state, &room);
  cached_mask(grammar, room < LITTLE_ROOM ? state : relaxed, allowed);
  if (room >= LITTLE_ROOM && room < grammar->vocabulary->longest) trim_mask(grammar, state, room, allowed);
}
