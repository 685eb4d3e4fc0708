// Splits a model's text into reasoning, content and tool calls as it arrives. Text that may begin a tag is
// held back, so the result does not depend on how the text was cut.
#pragma once

#include "runtime/embedded/chat/reply/settings.h"

typedef enum {
  AT_START, // reasoning may still open
  IN_REASONING,
  IN_CONTENT,
  IN_NAME,           // after call_open
  IN_JSON,           // after call_middle, if arguments are JSON
  AT_CALL_CLOSE,     // after them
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

// Set the first four members and zero the rest.
typedef struct {
  Vm *vm;
  const Settings *settings;
  Place place;
  uint64_t id_seed;

  Buffer text;
  uint32_t at;          // what comes before this has been dealt with
  uint32_t blank_run;   // bytes at the end that came in pieces of nothing but blanks
  bool is_over, is_cut; // no more text will come; and it is not the model that ended it

  Buffer reasoning, content;
  Call *calls;
  uint32_t call_count, call_capacity;
  ingot_reply_event event;

  uint32_t answer_at;     // where the tag that closed the reasoning ends, or 0
  uint32_t call_at;       // where the latest call begins, or seemed to
  uint32_t no_call_until; // what seemed a call before this is content
  bool follows_call;      // no content has come since the latest call

  uint32_t depth; // of JSON arguments
  bool in_string, is_escaped;

  unsigned value_types; // of a tagged argument
  uint32_t value_at;
  bool is_verbatim;
} Parser;

// Whole UTF-8 characters.
void parser_add(Parser *parser, const char *text, size_t size);

// Sets `event` and returns true, or else needs more text.
bool parser_next(Parser *parser);

// The rest is mainly for the parser's own files.

typedef enum { MATCH_NO, MATCH_MAYBE, MATCH_YES } Match;

// Whether the text at `*at` is the literal. If so, `*at` moves past it. The loose form ignores blanks within,
// and takes ' for ".
Match match_exact(const Parser *parser, uint32_t *at, const char *literal);
Match match_loose(const Parser *parser, uint32_t *at, const char *literal);
Match match_any_loose(const Parser *parser, uint32_t *at, TextList literals);

// The first place from `at` on whose character is not in the set.
uint32_t skip_over(const Parser *parser, uint32_t at, const char *set);

// Makes an event of what `buffer` has gained since it had `size` bytes, if anything.
void parser_emit(Parser *parser, ingot_reply_event_type type, const Buffer *buffer, uint32_t size);

// One step within a call. Returns false if it needs more text.
bool parser_step_call(Parser *parser);

static inline Call *latest_call(const Parser *parser) { return &parser->calls[parser->call_count - 1]; }
