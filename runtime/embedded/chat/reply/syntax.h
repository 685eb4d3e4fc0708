// How a model writes reasoning and tool calls, as its pack declares. docs/reference/models.md has the keys.
#pragma once

#include "runtime/embedded/chat/template/vm.h"

// clang-format off
#define SYNTAX_TEXTS(X) \
  X(reasoning_open) X(reasoning_close) X(content_open) \
  X(call_open) X(call_middle) X(call_close) X(call_separator) X(call_joint) \
  X(call_id_open) X(call_id_form) X(string_quote) \
  X(argument_open) X(argument_middle) X(argument_close) X(verbatim_open) X(verbatim_close)
// clang-format on

#define SYNTAX_LISTS(X) X(other_call_opens) X(other_call_middles) X(ignored_tags) X(headers)

typedef struct {
  const char **items;
  uint32_t count;
} TextList;

bool occurs_in(TextList list, const char *text);

typedef enum {
  CALLS_AS_OBJECTS, // {"name": "f", "arguments": {"x": 1}}
  CALLS_WITH_JSON,  // <function=f>{"x": 1}, or with a string_quote, call:f{x:1}
  CALLS_WITH_TAGS,  // <function=f><parameter=x>1</parameter>
  CALLS_IN_PYTHON,  // f(x=1)
} CallStyle;

// What the pack leaves out is empty.
typedef struct {
#define X(name) const char *name;
  SYNTAX_TEXTS(X)
#undef X
#define X(name) TextList name;
  SYNTAX_LISTS(X)
#undef X
  const char *open_tag, *close_tag; // of reasoning, without the blanks around them
  bool has_separator;               // or a joint. If not, a reply holds one call at most
  CallStyle style;

  // What may begin a call. For calls as objects, it is only what comes before the JSON, which may be nothing.
  TextList call_openers;
  const char *call_closer, *name_key, *arguments_key; // of those: what follows the JSON, and two of its keys
} Syntax;

// With no pack, everything is empty.
void syntax_read(Vm *vm, const ingot_pack *pack, Syntax *syntax);

// Such a call has no tag of its own, so it counts only at the start of the content.
static inline bool is_bare_opener(const char *opener) { return !*opener || *opener == '{'; }

static inline bool has_bare_calls(const Syntax *syntax) {
  return *syntax->call_open && is_bare_opener(syntax->call_openers.items[0]);
}

// Whether the text occurs anywhere in the pack's syntax.
bool syntax_mentions(const ingot_pack *pack, const char *text);

// Such a reply is a series of messages, each with a header that says what it holds.
static inline bool has_headers(const Syntax *syntax) { return syntax->headers.count; }

// Whether the text occurs in one of those that calls are made of.
bool syntax_has_call_text(const Syntax *syntax, const char *text);

#define BLANKS " \t\r\n"

static inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }
