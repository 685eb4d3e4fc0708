// Splits a model's text into reasoning, content and tool calls as it arrives. Text that may begin a tag is
// held back, so the result does not depend on how the text was cut.
#pragma once

#include "runtime/embedded/chat/reply/settings.h"

typedef enum {
  AT_START, // reasoning may still open
  IN_REASONING,
  IN_CONTENT,
  BEFORE_OBJECT,      // after the tag of a call that is one JSON object
  BETWEEN_MEMBERS,    // of that object
  IN_MEMBER,          // in a value that does not stream
  AT_WHOLE_ARGUMENTS, // after its end, if they did not
  AFTER_OBJECT,
  IN_NAME, // after call_open, in the other styles
  IN_JSON, // in arguments that stream as they are
  IN_PYTHON,
  AT_CALL_CLOSE,     // after either
  BETWEEN_ARGUMENTS, // after call_middle or argument_close, if they are tagged
  AT_VALUE,          // after argument_middle
  IN_VALUE,
  STOPPED, // by a stop string, or after the only call allowed
} Place;

typedef struct {
  ingot_tool_call info; // its arguments are those of the buffer
  const Tool *tool;
  Buffer arguments;
} Call;

typedef enum { MEMBER_NAME, MEMBER_ARGUMENTS, MEMBER_WRAPPER, MEMBER_LABEL, MEMBER_OTHER } Member;

// What is known of a call that is one JSON object.
typedef struct {
  bool is_bare, has_begun, has_others;
  const Tool *tool;
  Member member;                        // that is being read
  uint32_t arguments_at, arguments_end; // if they did not stream
} CallObject;

// How far into a value of JSON or Python the text is.
typedef struct {
  uint32_t depth;
  char quote; // that is open, or 0
  bool is_escaped;
} Nesting;

// Set the first four members and zero the rest.
typedef struct {
  Vm *vm;
  const Settings *settings;
  Place place;
  uint64_t id_seed;

  Buffer text;
  uint32_t at;          // what comes before this has been dealt with
  uint32_t blank_run;   // bytes at the end that came in pieces of nothing but blanks
  bool is_too_short;    // for a stop string to count
  bool is_over, is_cut; // no more text will come; and it is not the model that ended it

  Buffer reasoning, content;
  Call *calls;
  uint32_t call_count, call_capacity;
  ingot_reply_event event;

  uint32_t held;   // bytes of reasoning before `at` that are calls if it never closes
  bool holds_call; // they do begin with one

  uint32_t answer_at;     // where the reasoning and its tag end, or 0
  uint32_t call_at;       // where the latest call begins, or seemed to
  uint32_t no_call_until; // what seemed a call before this is content
  bool follows_call;      // no content has come since the latest call

  CallObject object;
  Nesting nesting;
  uint32_t arguments_at; // of the latest call
  uint32_t value_at;     // of a member, or a tagged argument
  uint32_t value_types;  // of a tagged argument
  bool is_verbatim;
} Parser;

// Whole UTF-8 characters.
void parser_add(Parser *parser, const char *text, size_t size);

// Whether a special token with this text has a part to play where the parser stands.
bool parser_expects(const Parser *parser, const char *token);

// Sets `event` and returns true, or else needs more text.
bool parser_next(Parser *parser);

// The rest is mainly for the parser's own files.

typedef enum { MATCH_NO, MATCH_MAYBE, MATCH_YES } Match;

// Whether the text at `*at` is the literal. If so, `*at` moves past it. The loose form ignores blanks within,
// and takes ' for ".
Match match_exact(const Parser *parser, uint32_t *at, const char *literal);
Match match_loose(const Parser *parser, uint32_t *at, const char *literal);
Match match_any_loose(const Parser *parser, uint32_t *at, TextList literals);

// As match_loose, but a text that is over may stop anywhere in the literal.
Match match_closing(const Parser *parser, uint32_t *at, const char *literal);

// The first place from `at` on whose character is not in the set.
uint32_t skip_over(const Parser *parser, uint32_t at, const char *set);

// Makes an event of what `buffer` has gained since it had `size` bytes, if anything.
void parser_emit(Parser *parser, ingot_reply_event_type type, const Buffer *buffer, uint32_t size);

// Calls. Until it begins, one can still turn out to be content. After that, whatever goes wrong leaves it
// incomplete, and the text goes on as content. Each step returns false if it needs more text.

// Whether an opener stands at `*at`, after any blanks. If so, `*at` moves past it.
Match match_opener(const Parser *parser, uint32_t *at, bool allows_bare);

// Moves into what seems a call, whose opener runs from `at` to `end`.
void enter_call(Parser *parser, uint32_t at, uint32_t end);

bool parser_step_call(Parser *parser);
bool parser_step_object(Parser *parser);
bool parser_step_tags(Parser *parser);

// Where the syntax has a string_quote, moves past the next piece of JSON arguments that must be respelt, and
// adds it to `json`. MATCH_NO if the next character is plain JSON.
Match parser_respell(Parser *parser, Buffer *json);

// Whether the latest call ends the reply.
bool is_last_call(const Parser *parser);

// These return true, to end a step.
bool begin_call(Parser *parser, const Tool *tool);
bool abandon_call(Parser *parser);
bool end_call(Parser *parser, uint32_t end);
bool add_to_arguments(Parser *parser, const char *text, size_t size);
bool emit_arguments(Parser *parser, uint32_t size); // what they have gained since they had `size` bytes

// Moves `at` to the end of a value: a tag, or outside brackets a closing one or one of `ends`. Returns
// whether the end has come.
bool skip_value(Parser *parser, const char *ends);

static inline Call *latest_call(const Parser *parser) { return &parser->calls[parser->call_count - 1]; }
