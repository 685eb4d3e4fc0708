// What the parts of the code generator share: instructions, constants, slots and scopes.
//
// Names are resolved here, so the VM sees only numbered slots. Slots are taken and given back like a stack.
// The top level's variables come first; a caller saves the slots above those, since macros reuse them.
#pragma once

#include "compiler/base/error.h"
#include "compiler/template/jinja_tree.h"

enum { JINJA_SCRATCH_SLOT = 0 };

typedef struct {
  const char *name;
  uint32_t slot;
} JinjaVariable;

typedef struct JinjaScope {
  struct JinjaScope *outer;
  bool library; // the body of a JinjaDefinition, which sees only its parameters
  uint32_t first_slot;
  LIST(JinjaVariable) variables;
} JinjaScope;

typedef LIST(uint32_t) JinjaJumps; // instructions that wait for their target

typedef struct {
  uint32_t slot, start;
  JinjaJumps exits;
} JinjaLoop;

typedef struct {
  const JinjaNode *signature, *body;
  JinjaJumps calls;
  uint32_t start;
} JinjaMacro;

typedef struct {
  Arena *arena;
  Error *error;
  bool failed; // once set, the rest is generated only to be dropped
  json_t *defaults;

  LIST(TemplateInstruction) code;
  LIST(const char *) constants;
  uint32_t next_slot, slot_count;

  // Of the program being compiled.
  bool records_lines;
  bool is_conditional; // the code that is being generated may never run
  unsigned line, depth;
  uint32_t first_local_slot;
  JinjaScope *scope;
  JinjaLoop *loop; // that `break` would leave
  LIST(JinjaMacro) macros;
} JinjaGenerator;

void jinja_refuse(JinjaGenerator *g, const char *format, ...) __attribute__((format(printf, 2, 3)));
void jinja_check_count(JinjaGenerator *g, size_t count, const char *what);

// Returns the instruction's index. jinja_land makes that instruction jump to the next one emitted.
uint32_t jinja_emit(JinjaGenerator *g, TemplateOpcode opcode, uint32_t operand);
void jinja_land(JinjaGenerator *g, uint32_t jump);

void jinja_emit_constant(JinjaGenerator *g, const char *json);
void jinja_emit_collect(JinjaGenerator *g, ValueType type, size_t count);

// Closing a scope gives back the slots taken within it.
void jinja_open_scope(JinjaGenerator *g, JinjaScope *scope);
void jinja_close_scope(JinjaGenerator *g);
uint32_t jinja_take_slot(JinjaGenerator *g);

// Pops into a new variable of the innermost scope.
void jinja_declare(JinjaGenerator *g, const char *name);
const JinjaVariable *jinja_variable_in(const JinjaScope *scope, const char *name);
const JinjaVariable *jinja_variable(const JinjaGenerator *g, const char *name);

// Pushes a variable of the template, or else of the request.
void jinja_emit_variable(JinjaGenerator *g, const char *name);

JinjaMacro *jinja_macro(const JinjaGenerator *g, const char *name);

// Pops a sequence. The code between these two runs for each item, and finds it on the stack.
JinjaLoop jinja_begin_loop(JinjaGenerator *g);
void jinja_end_loop(JinjaGenerator *g, const JinjaLoop *loop);

// Builds a sequence on the stack: begin, count each item once it is pushed, and end.
uint32_t jinja_begin_items(JinjaGenerator *g);
void jinja_count_item(JinjaGenerator *g, uint32_t counter);
void jinja_end_items(JinjaGenerator *g, uint32_t counter, ValueType type);

// jinja.c: an expression leaves one value on the stack, and a statement none.
void jinja_generate(JinjaGenerator *g, const JinjaNode *node);

// jinja_calls.c
void jinja_generate_call(JinjaGenerator *g, const JinjaNode *call);
bool jinja_is_callable(const JinjaGenerator *g, const char *name);

// A parameter is a JINJA_NAME, or its default value under a keyword.
static inline const char *jinja_parameter_name(const JinjaNode *parameter) {
  return parameter->keyword ? parameter->keyword : parameter->name;
}
