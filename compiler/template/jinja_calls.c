// Generates calls. Every callee is known at compile time, so keywords and defaults never reach the VM.
#include "compiler/template/jinja_generator.h"
#include "compiler/template/jinja_library.h"
#include "compiler/template/jinja_parser.h"

#include <string.h>

static bool named(const JinjaNode *node, const char *name) { return strcmp(node->name, name) == 0; }
static bool is_string_literal(const JinjaNode *node) { return node->kind == JINJA_LITERAL && node->name; }

static size_t parameter_index(const JinjaNode *signature, const char *name) {
  size_t index = 0;
  while (index < signature->children.count &&
         strcmp(jinja_parameter_name(signature->children.items[index]), name) != 0)
    index++;
  return index;
}

// Returns the argument for each parameter, with NULL for those left out.
static const JinjaNode **bind_arguments(JinjaGenerator *g, const JinjaNode *call,
                                        const JinjaNode *signature) {
  size_t count = signature->children.count;
  const JinjaNode **bound = NEW(g->arena, const JinjaNode *, count);
  for (size_t i = 0; i < call->children.count; i++) {
    const JinjaNode *argument = call->children.items[i];
    size_t index = argument->keyword ? parameter_index(signature, argument->keyword) : i;
    if (index >= count && argument->keyword)
      jinja_refuse(g, "the argument '%s' of '%s' is not supported", argument->keyword, call->name);
    else if (index >= count)
      jinja_refuse(g, "'%s' is not supported with so many arguments", call->name);
    else if (bound[index])
      jinja_refuse(g, "'%s' is given an argument twice", call->name);
    else
      bound[index] = argument;
  }
  return bound;
}

// Pushes each argument, and after one that has a default, whether it was given.
static void call_macro(JinjaGenerator *g, const JinjaNode *call, JinjaMacro *macro) {
  const JinjaNode **bound = bind_arguments(g, call, macro->signature);
  for (uint32_t slot = g->first_local_slot; slot < g->next_slot; slot++) jinja_emit(g, TEMPLATE_LOAD, slot);
  for (size_t i = 0; i < macro->signature->children.count; i++) {
    if (bound[i])
      jinja_generate(g, bound[i]);
    else
      jinja_emit(g, TEMPLATE_UNDEFINED, 0);
    if (macro->signature->children.items[i]->keyword) jinja_emit_constant(g, bound[i] ? "true" : "false");
  }
  PUSH(g->arena, macro->calls, jinja_emit(g, TEMPLATE_CALL, 0));
  jinja_emit(g, TEMPLATE_STORE, JINJA_SCRATCH_SLOT);
  for (uint32_t slot = g->next_slot; slot > g->first_local_slot; slot--)
    jinja_emit(g, TEMPLATE_STORE, slot - 1);
  jinja_emit(g, TEMPLATE_LOAD, JINJA_SCRATCH_SLOT);
}

static void call_definition(JinjaGenerator *g, const JinjaNode *call, const JinjaDefinition *definition) {
  const char *declaration = arena_format(g->arena, "f(%s)", definition->parameters);
  const JinjaNode *signature = jinja_parse_expression(g->arena, declaration, g->error);
  const JinjaNode *body = jinja_parse_expression(g->arena, definition->body, g->error);
  if (!signature || !body) {
    g->failed = true;
    return;
  }
  const JinjaNode **bound = bind_arguments(g, call, signature);
  JinjaScope scope;
  jinja_open_scope(g, &scope);
  bool caller_is_library = scope.library;
  for (size_t i = 0; i < signature->children.count; i++) {
    const JinjaNode *parameter = signature->children.items[i];
    if (!bound[i] && !parameter->keyword)
      jinja_refuse(g, "'%s' needs the argument '%s'", call->name, parameter->name);
    scope.library = caller_is_library || !bound[i];
    jinja_generate(g, bound[i] ? bound[i] : parameter);
  }
  scope.library = true;
  for (size_t i = signature->children.count; i > 0; i--)
    jinja_declare(g, jinja_parameter_name(signature->children.items[i - 1]));
  jinja_generate(g, body);
  jinja_close_scope(g);
}

// _is(x, 'type', ...)
static void call_type_test(JinjaGenerator *g, const JinjaNode *call) {
  static const char *const names[] = VALUE_TYPE_NAMES;
  uint32_t mask = 0;
  for (size_t i = 1; i < call->children.count; i++)
    for (uint32_t type = 0; type < VALUE_TYPE_COUNT; type++)
      if (named(call->children.items[i], names[type])) mask |= 1U << type;
  jinja_generate(g, call->children.items[0]);
  jinja_emit(g, TEMPLATE_IS, mask);
}

static void call_builtin(JinjaGenerator *g, const JinjaNode *call) {
#define X(name, arity) "_" #name,
  static const char *const names[] = {TEMPLATE_BUILTINS(X)};
#undef X
  uint32_t builtin = 0;
  while (builtin < BUILTIN_COUNT && !named(call, names[builtin])) builtin++;
  for (size_t i = 0; i < call->children.count; i++) jinja_generate(g, call->children.items[i]);
  jinja_emit(g, TEMPLATE_BUILTIN, builtin);
}

static bool makes_dict(const char *name) {
  return strcmp(name, "dict") == 0 || strcmp(name, "namespace") == 0;
}

// Pushes the keys and values of a dict, or of a sequence of pairs.
static void spread_entries(JinjaGenerator *g, JinjaNode *source, uint32_t counter) {
  uint32_t key = jinja_take_slot(g);
  JinjaNode *call = JINJA_NODE(g->arena, JINJA_FILTER, source->line, source);
  call->name = "_pairs";
  call_definition(g, call, jinja_library_find(call->kind, call->name));
  JinjaLoop loop = jinja_begin_loop(g);
  jinja_emit(g, TEMPLATE_UNPACK, 2);
  jinja_emit(g, TEMPLATE_STORE, key);
  jinja_emit(g, TEMPLATE_STORE, JINJA_SCRATCH_SLOT);
  jinja_emit(g, TEMPLATE_LOAD, key);
  jinja_count_item(g, counter);
  jinja_emit(g, TEMPLATE_LOAD, JINJA_SCRATCH_SLOT);
  jinja_count_item(g, counter);
  jinja_end_loop(g, &loop);
}

// dict(...) and namespace(...)
static void call_constructor(JinjaGenerator *g, const JinjaNode *call) {
  JinjaScope scope;
  jinja_open_scope(g, &scope);
  uint32_t counter = jinja_begin_items(g);
  for (size_t i = 0; i < call->children.count; i++) {
    JinjaNode *argument = call->children.items[i];
    if (!argument->keyword) {
      if (i) jinja_refuse(g, "'%s' takes one argument without a keyword, which comes first", call->name);
      spread_entries(g, argument, counter);
      continue;
    }
    jinja_emit_constant(g, arena_format(g->arena, "\"%s\"", argument->keyword));
    jinja_count_item(g, counter);
    jinja_generate(g, argument);
    jinja_count_item(g, counter);
  }
  jinja_end_items(g, counter, VALUE_DICT);
  jinja_close_scope(g);
  if (named(call, "namespace")) jinja_emit(g, TEMPLATE_BUILTIN, BUILTIN_namespace);
}

// Applies to `subject` the filter or test that argument `index` names, with the arguments after that one.
static JinjaNode *apply_named(JinjaGenerator *g, JinjaKind kind, JinjaNode *subject, const JinjaNode *call,
                              size_t index) {
  if (index >= call->children.count || !is_string_literal(call->children.items[index])) {
    jinja_refuse(g, "'%s' is supported only with a filter or test named by a literal", call->name);
    return subject;
  }
  JinjaNode *applied = JINJA_NODE(g->arena, kind, call->line, subject);
  applied->name = call->children.items[index]->name;
  for (size_t i = index + 1; i < call->children.count; i++)
    PUSH(g->arena, applied->children, call->children.items[i]);
  return applied;
}

static JinjaNode *mapped_item(JinjaGenerator *g, const JinjaNode *call, JinjaNode *item) {
  if (call->children.count < 2 || !call->children.items[1]->keyword)
    return apply_named(g, JINJA_FILTER, item, call, 1);

  const JinjaNode *signature = jinja_parse_expression(g->arena, "map(x, attribute, default)", g->error);
  const JinjaNode **bound = bind_arguments(g, call, signature);
  if (!bound[1]) jinja_refuse(g, "'map' needs a filter or an attribute");
  JinjaNode *value = jinja_operator(g->arena, BUILTIN_get_path, item, (JinjaNode *)bound[1]);
  if (!bound[2]) return value;

  JinjaNode *fallback = NEW(g->arena, JinjaNode, 1);
  *fallback = *bound[2];
  fallback->keyword = NULL;
  JinjaNode *with_default = JINJA_NODE(g->arena, JINJA_FILTER, call->line, value, fallback);
  with_default->name = "default";
  return with_default;
}

static JinjaNode *selection(JinjaGenerator *g, const JinjaNode *call, JinjaNode *item) {
  size_t test_index = 1;
  if (named(call, "selectattr") || named(call, "rejectattr")) {
    if (call->children.count < 2) {
      jinja_refuse(g, "'%s' needs an attribute", call->name);
      return item;
    }
    item = jinja_operator(g->arena, BUILTIN_get_path, item, call->children.items[test_index++]);
  }
  if (test_index < call->children.count) item = apply_named(g, JINJA_TEST, item, call, test_index);
  bool rejects = named(call, "reject") || named(call, "rejectattr");
  return rejects ? jinja_operator(g->arena, BUILTIN_negation, item, NULL) : item;
}

static bool is_loop_filter(const JinjaNode *call) {
  return call->kind == JINJA_FILTER &&
         (named(call, "map") || named(call, "select") || named(call, "reject") || named(call, "selectattr") ||
          named(call, "rejectattr"));
}

static void call_loop_filter(JinjaGenerator *g, const JinjaNode *call) {
  jinja_generate(g, call->children.items[0]);
  uint32_t not_empty = jinja_emit(g, TEMPLATE_OR, 0); // these filters take none as empty
  jinja_emit(g, TEMPLATE_UNDEFINED, 0);
  jinja_land(g, not_empty);

  JinjaScope scope;
  jinja_open_scope(g, &scope);
  JinjaNode *item = jinja_node(g->arena, JINJA_SLOT, call->line, 0, NULL);
  item->number = jinja_take_slot(g);
  uint32_t counter = jinja_begin_items(g);
  JinjaLoop loop = jinja_begin_loop(g);
  jinja_emit(g, TEMPLATE_STORE, item->number);
  if (named(call, "map")) {
    jinja_generate(g, mapped_item(g, call, item));
  } else {
    jinja_generate(g, selection(g, call, item));
    jinja_emit(g, TEMPLATE_JUMP_UNLESS, loop.start);
    jinja_generate(g, item);
  }
  jinja_count_item(g, counter);
  jinja_end_loop(g, &loop);
  jinja_end_items(g, counter, VALUE_GENERATOR);
  jinja_close_scope(g);
}

bool jinja_is_callable(const JinjaGenerator *g, const char *name) {
  if (jinja_variable(g, name)) return false;
  return jinja_macro(g, name) || makes_dict(name) || jinja_library_find(JINJA_FUNCTION, name);
}

// Functions are not values, but templates do ask whether they exist.
static bool test_function(JinjaGenerator *g, const JinjaNode *call) {
  if (call->kind != JINJA_TEST || !(named(call, "defined") || named(call, "undefined"))) return false;
  const JinjaNode *subject = call->children.items[0];
  if (subject->kind != JINJA_NAME || !jinja_is_callable(g, subject->name)) return false;
  if (named(subject, "strftime_now"))
    jinja_emit(g, TEMPLATE_BUILTIN, BUILTIN_has_date);
  else
    jinja_emit_constant(g, "true");
  if (named(call, "undefined")) jinja_emit(g, TEMPLATE_BUILTIN, BUILTIN_negation);
  return true;
}

static bool call_special_function(JinjaGenerator *g, const JinjaNode *call) {
  if (call->kind != JINJA_FUNCTION) return false;
  JinjaMacro *macro = g->scope->library ? NULL : jinja_macro(g, call->name);
  if (macro)
    call_macro(g, call, macro);
  else if (makes_dict(call->name))
    call_constructor(g, call);
  else if (g->scope->library && named(call, "_is"))
    call_type_test(g, call);
  else if (g->scope->library && call->name[0] == '_')
    call_builtin(g, call);
  else
    return false;
  return true;
}

// transformers fails on a call that it does not have only if that is reached, and templates that were written
// for other engines rely on it.
static void call_unsupported(JinjaGenerator *g, const JinjaNode *call) {
  static const char *const kinds[] = {[JINJA_FUNCTION] = "function",
                                      [JINJA_METHOD] = "method",
                                      [JINJA_FILTER] = "filter",
                                      [JINJA_TEST] = "test"};
  const char *problem = arena_format(g->arena, "the %s '%s' is not supported", kinds[call->kind], call->name);
  if (!g->is_conditional || jinja_library_lacks(call->kind, call->name)) {
    jinja_refuse(g, "%s", problem);
    return;
  }
  const char *message = arena_format(g->arena, "line %u: %s", g->line, problem);
  jinja_generate(g, jinja_string(g->arena, call->line, message, strlen(message)));
  jinja_emit(g, TEMPLATE_BUILTIN, BUILTIN_raise);
}

void jinja_generate_call(JinjaGenerator *g, const JinjaNode *call) {
  if (call_special_function(g, call) || test_function(g, call)) return;
  const JinjaDefinition *definition = jinja_library_find(call->kind, call->name);
  if (is_loop_filter(call))
    call_loop_filter(g, call);
  else if (definition && (call->name[0] != '_' || g->scope->library))
    call_definition(g, call, definition);
  else
    call_unsupported(g, call);
}
