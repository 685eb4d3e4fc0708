// The keys of a request, checked. docs/requests.md lists them.
#pragma once

#include "runtime/embedded/chat/reply/buffer.h"
#include "runtime/embedded/chat/reply/syntax.h"

enum { NO_BUDGET = -1 };

typedef struct {
  const char *name;
  Value parameters; // a JSON schema, or undefined
  bool is_strict;
} Tool;

typedef struct {
  Value body; // with the keys of "extra_body" at its top
  Syntax syntax;
  ingot_request sampling; // its lists are in the Vm; it has no stop strings, and a prompt only if that is raw
  TextList stops;
  bool keeps_special_tokens;
  uint32_t n;
  int64_t thinking_budget; // 0 if thinking is off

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
void settings_read_tools(Vm *vm, Settings *settings);

// The member, which must be a whole number in the range, or else `otherwise` if it is not given.
int64_t integer_member(Vm *vm, Value dict, const char *name, int64_t least, int64_t most, int64_t otherwise);

static inline bool has_format(const Settings *settings) {
  return is_given(settings->schema) || is_given(settings->choices);
}

// Whether what follows the reasoning is not free text.
static inline bool is_constrained(const Settings *settings) {
  return settings->must_call || has_format(settings);
}
