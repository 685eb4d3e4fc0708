// The keys of a request, checked. docs/reference/server.md lists them.
#pragma once

#include "runtime/embedded/chat/reply/buffer.h"
#include "runtime/embedded/chat/reply/syntax.h"

enum { NO_BUDGET = -1, MOST_REPLIES = 128 };

typedef struct {
  const char *name;
  Value parameters; // a JSON schema, or undefined
  bool is_strict;
} Tool;

typedef struct {
  const uint32_t *tokens;
  size_t count, prefix_count; // the pack's prefix comes first, and is no part of the text
  Value text;                 // undefined if it was given as ids
} RawPrompt;

typedef struct {
  Value given, body; // the request, flattened; and that with its synonyms resolved
  Syntax syntax;
  ingot_request sampling; // its lists are in the Vm; it has no stop strings, and a prompt only if that is raw
  TextList stops;
  bool keeps_special_tokens;
  bool keeps_stop; // the stop string that ends the content stays in it
  uint32_t n, min_tokens;
  int64_t thinking_budget; // 0 if thinking is off

  RawPrompt *prompts; // if it is raw; `sampling` has the first
  uint32_t prompt_count;
  bool echoes;
  const char *continued; // the field of the last message that the reply goes on with, or NULL

  Tool *tools; // those that the model may call
  uint32_t tool_count;
  bool must_call, allows_many_calls;

  Value schema, choices; // of the content; one at most is given
} Settings;

void settings_read(Vm *vm, const ingot_pack *pack, Value body, const ingot_reply_options *options,
                   Settings *settings);

// Parts of that.
void settings_read_sampling(Vm *vm, const ingot_pack *pack, const ingot_reply_options *options,
                            Settings *settings);
void settings_read_prompts(Vm *vm, const ingot_pack *pack, Settings *settings);
void settings_read_tools(Vm *vm, Settings *settings);

// The member, which must be a whole number in the range, or else `otherwise` if it is not given.
int64_t integer_member(Vm *vm, Value dict, const char *name, int64_t least, int64_t most, int64_t otherwise);
bool flag_member(Vm *vm, Value dict, const char *name, bool otherwise);

// Checks a list of token ids, and returns `count` others followed by them.
const uint32_t *append_tokens(Vm *vm, const ingot_pack *pack, Value ids, const uint32_t *tokens,
                              size_t *count);

static inline bool has_format(const Settings *settings) {
  return is_given(settings->schema) || is_given(settings->choices);
}

// Whether what follows the reasoning is not free text.
static inline bool is_constrained(const Settings *settings) {
  return settings->must_call || has_format(settings);
}
