// How a model writes reasoning and tool calls, as its pack declares. docs/reply-syntax.md explains the keys.
#pragma once

#include "runtime/embedded/chat/template/vm.h"

// clang-format off
#define SYNTAX_TEXTS(X) \
  X(reasoning_open) X(reasoning_close) X(content_open) \
  X(call_open) X(call_middle) X(call_close) X(call_separator) \
  X(argument_open) X(argument_middle) X(argument_close) X(verbatim_open) X(verbatim_close)
// clang-format on

#define SYNTAX_LISTS(X) X(other_call_opens) X(ignored_tags)

typedef struct {
  const char **items;
  uint32_t count;
} TextList;

// What the pack leaves out is empty.
typedef struct {
#define X(name) const char *name;
  SYNTAX_TEXTS(X)
#undef X
#define X(name) TextList name;
  SYNTAX_LISTS(X)
#undef X
  const char *open_tag, *close_tag; // of reasoning, without the blanks around them
  bool has_separator;               // if not, a reply holds one call at most
} Syntax;

// With no pack, everything is empty.
void syntax_read(Vm *vm, const ingot_pack *pack, Syntax *syntax);

// Such a call has no tag of its own, so it counts only at the start of the content.
static inline bool has_bare_calls(const Syntax *syntax) { return *syntax->call_open == '{'; }

static inline bool has_json_arguments(const Syntax *syntax) { return !*syntax->argument_open; }

#define BLANKS " \t\r\n"

static inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }
