#include "compiler/template/jinja_generator.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_INSTRUCTIONS = 1 << 18 };
enum { MAX_LISTED = 4096 }; // in each list that is searched from end to end

void jinja_refuse(JinjaGenerator *g, const char *format, ...) {
  if (g->failed) return;
  g->failed = true;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(g->error->message, sizeof g->error->message, format, arguments);
  va_end(arguments);
  fail_within(g->error, "line %u", g->line);
}

uint32_t jinja_emit(JinjaGenerator *g, TemplateOpcode opcode, uint32_t operand) {
  if (g->code.count == MAX_INSTRUCTIONS) jinja_refuse(g, "the template is too large");
  uint16_t line = g->records_lines && g->line <= UINT16_MAX ? (uint16_t)g->line : 0;
  PUSH(g->arena, g->code, (TemplateInstruction){(uint16_t)opcode, line, operand});
  return (uint32_t)g->code.count - 1;
}

void jinja_land(JinjaGenerator *g, uint32_t jump) { g->code.items[jump].operand = (uint32_t)g->code.count; }

void jinja_check_count(JinjaGenerator *g, size_t count, const char *what) {
  if (count > MAX_LISTED) jinja_refuse(g, "the template has more than %d %s", MAX_LISTED, what);
}

static uint32_t constant_index(JinjaGenerator *g, const char *json) {
  uint32_t index = 0;
  while (index < g->constants.count && strcmp(g->constants.items[index], json) != 0) index++;
  if (index == g->constants.count) PUSH(g->arena, g->constants, json);
  jinja_check_count(g, g->constants.count, "different constants");
  return index;
}

void jinja_emit_constant(JinjaGenerator *g, const char *json) {
  jinja_emit(g, TEMPLATE_CONSTANT, constant_index(g, json));
}

void jinja_emit_collect(JinjaGenerator *g, ValueType type, size_t count) {
  jinja_emit_constant(g, arena_format(g->arena, "%zu", count));
  jinja_emit(g, TEMPLATE_COLLECT, type);
}

void jinja_open_scope(JinjaGenerator *g, JinjaScope *scope) {
  *scope =
      (JinjaScope){.outer = g->scope, .library = g->scope && g->scope->library, .first_slot = g->next_slot};
  g->scope = scope;
}

void jinja_close_scope(JinjaGenerator *g) {
  g->next_slot = g->scope->first_slot;
  g->scope = g->scope->outer;
}

uint32_t jinja_take_slot(JinjaGenerator *g) {
  if (g->next_slot == g->slot_count) g->slot_count++;
  return g->next_slot++;
}

void jinja_declare(JinjaGenerator *g, const char *name) {
  uint32_t slot = jinja_take_slot(g);
  jinja_emit(g, TEMPLATE_STORE, slot);
  PUSH(g->arena, g->scope->variables, (JinjaVariable){name, slot});
  jinja_check_count(g, g->scope->variables.count, "variables in one scope");
}

const JinjaVariable *jinja_variable_in(const JinjaScope *scope, const char *name) {
  for (size_t i = scope->variables.count; i > 0; i--)
    if (strcmp(scope->variables.items[i - 1].name, name) == 0) return &scope->variables.items[i - 1];
  return NULL;
}

const JinjaVariable *jinja_variable(const JinjaGenerator *g, const char *name) {
  const JinjaVariable *variable = NULL;
  for (const JinjaScope *scope = g->scope; scope && !variable; scope = scope->outer)
    variable = jinja_variable_in(scope, name);
  return variable;
}

void jinja_emit_variable(JinjaGenerator *g, const char *name) {
  const JinjaVariable *variable = jinja_variable(g, name);
  if (variable) {
    jinja_emit(g, TEMPLATE_LOAD, variable->slot);
    return;
  }
  uint32_t name_index = constant_index(g, arena_format(g->arena, "\"%s\"", name));
  jinja_emit(g, TEMPLATE_INPUT, name_index);
  const json_t *fallback = json_object_get(g->defaults, name);
  if (!fallback) return;

  jinja_emit(g, TEMPLATE_IS, 1U << VALUE_UNDEFINED);
  uint32_t given = jinja_emit(g, TEMPLATE_JUMP_UNLESS, 0);
  jinja_emit_constant(g, jinja_json_text(g->arena, fallback));
  uint32_t done = jinja_emit(g, TEMPLATE_JUMP, 0);
  jinja_land(g, given);
  jinja_emit(g, TEMPLATE_INPUT, name_index);
  jinja_land(g, done);
}

JinjaMacro *jinja_macro(const JinjaGenerator *g, const char *name) {
  for (size_t i = 0; i < g->macros.count; i++)
    if (strcmp(g->macros.items[i].signature->name, name) == 0) return &g->macros.items[i];
  return NULL;
}

JinjaLoop jinja_begin_loop(JinjaGenerator *g) {
  JinjaLoop loop = {.slot = jinja_take_slot(g)};
  jinja_emit(g, TEMPLATE_BUILTIN, BUILTIN_loop);
  jinja_emit(g, TEMPLATE_STORE, loop.slot);
  loop.start = jinja_emit(g, TEMPLATE_LOAD, loop.slot);
  PUSH(g->arena, loop.exits, jinja_emit(g, TEMPLATE_NEXT, 0));
  jinja_emit(g, TEMPLATE_STORE, loop.slot);
  return loop;
}

void jinja_end_loop(JinjaGenerator *g, const JinjaLoop *loop) {
  jinja_emit(g, TEMPLATE_JUMP, loop->start);
  for (size_t i = 0; i < loop->exits.count; i++) jinja_land(g, loop->exits.items[i]);
}

uint32_t jinja_begin_items(JinjaGenerator *g) {
  uint32_t counter = jinja_take_slot(g);
  jinja_emit_constant(g, "0");
  jinja_emit(g, TEMPLATE_STORE, counter);
  return counter;
}

void jinja_count_item(JinjaGenerator *g, uint32_t counter) {
  jinja_emit(g, TEMPLATE_LOAD, counter);
  jinja_emit_constant(g, "1");
  jinja_emit(g, TEMPLATE_BUILTIN, BUILTIN_add);
  jinja_emit(g, TEMPLATE_STORE, counter);
}

void jinja_end_items(JinjaGenerator *g, uint32_t counter, ValueType type) {
  jinja_emit(g, TEMPLATE_LOAD, counter);
  jinja_emit(g, TEMPLATE_COLLECT, type);
}
