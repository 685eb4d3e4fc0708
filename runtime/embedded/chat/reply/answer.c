#include "runtime/embedded/chat/reply/answer.h"

#include "runtime/embedded/chat/reply/arguments.h"

#include <string.h>

typedef struct {
  Vm *vm;
  const Settings *settings;
  const Syntax *syntax;
  const Vocabulary *vocabulary;
  Grammar *grammar;
} Builder;

static size_t size_as_prefix(const ingot_pack *pack, uint32_t token, const char *text) {
  size_t size = 0;
  const char *bytes = ingot_token_bytes(pack, token, &size);
  return bytes && size <= strlen(text) && memcmp(bytes, text, size) == 0 ? size : 0;
}

uint32_t first_token_of(const ingot_pack *pack, const char *text, size_t *size) {
  uint32_t *tokens = NULL, best = 0;
  size_t count = 0;
  if (ingot_tokenize(pack, text, strlen(text), NULL, 0, &tokens, &count, NULL) == INGOT_OK && count)
    best = *tokens;
  ingot_tokens_free(pack, tokens);
  *size = size_as_prefix(pack, best, text);
  if (*size) return best;
  // Some tokenizers put a space before a text.
  for (uint32_t token = 0; token < ingot_pack_describe(pack)->vocabulary_size; token++) {
    size_t matched = size_as_prefix(pack, token, text);
    if (matched > *size) best = token, *size = matched;
  }
  return best;
}

static void release_vocabulary(void *vocabulary) { vocabulary_free(vocabulary); }

// It is slow to make, so it stays with the pack.
static const Vocabulary *vocabulary_of(Vm *vm, const ingot_pack *pack) {
  Vocabulary *kept = ingot_pack_attach(pack, release_vocabulary, NULL), *made = NULL;
  if (kept) return kept;
  vm->status = vocabulary_create(pack, &made, vm->error);
  kept = ingot_pack_attach(pack, release_vocabulary, made);
  if (kept != made) vocabulary_free(made);
  if (!kept) vm_fail(vm, INGOT_ERROR_MEMORY, "out of host memory");
  return kept;
}

// A strict tool's schema is enforced or refused. Any other is a hint, and is enforced if it can be.
static bool is_enforced(const Builder *builder, const Tool *tool, const Value *schema) {
  Grammar *trial = NULL;
  ingot_error cause;
  ingot_status status = grammar_create(builder->vocabulary, &trial, &cause);
  if (!status)
    status = grammar_start(trial, grammar_json(trial, schema, &tool->parameters, PART_END), &cause);
  grammar_free(trial);
  if (status && (tool->is_strict || status == INGOT_ERROR_MEMORY))
    vm_fail(builder->vm, status, "the parameters of the tool \"%s\": %s", tool->name, cause.message);
  return status == INGOT_OK;
}

static Part json_arguments(const Builder *builder, const Tool *tool, Part next) {
  static const char ANY[] = "{\"type\": \"object\"}";
  Value schema = tool->parameters;
  if (!is_given(schema)) return grammar_text(builder->grammar, "{}", next);
  put_member(builder->vm, &schema, "type", string_from_ascii(builder->vm, "object"));
  if (is_enforced(builder, tool, &schema))
    return grammar_json(builder->grammar, &schema, &tool->parameters, next);
  return grammar_json_text(builder->grammar, ANY, sizeof ANY - 1, next);
}

// One of the values, strings being written without quotes.
static Part plain_choice(const Builder *builder, Value values, Part next) {
  const char **texts = vm_allocate(builder->vm, values.count, sizeof *texts);
  for (uint32_t i = 0; texts && i < values.count; i++) {
    Buffer json = {0};
    if (values.items[i].type != VALUE_STRING) buffer_add_json(builder->vm, &json, values.items[i]);
    texts[i] = json.size ? json.bytes : utf8_of(builder->vm, values.items[i]);
  }
  return texts ? grammar_choice(builder->grammar, texts, values.count, next) : PART_NEVER;
}

// A keyword by which the schema rules out some strings, or NULL if it takes them all.
static const char *string_keyword(Vm *vm, Value schema) {
  static const char HARMLESS[] = " type title description default examples deprecated $comment ";
  for (uint32_t i = 0; schema.type == VALUE_DICT && i < schema.count; i += 2) {
    const char *key = utf8_of(vm, schema.items[i]);
    Value options = schema.items[i + 1];
    bool is_harmless = strstr(HARMLESS, join_texts(vm, " ", key, " "));
    for (uint32_t k = 0; strcmp(key, "anyOf") == 0 && options.type == VALUE_LIST && k < options.count; k++)
      is_harmless |=
          string_is(member(options.items[k], "type"), "string") && !string_keyword(vm, options.items[k]);
    if (!is_harmless) return key;
  }
  return NULL;
}

// A tagged value and its argument_close.
static Part tagged_value(const Builder *builder, const Tool *tool, Value schema, Part next) {
  static const char *const PYTHON_BOOLEANS[] = {"True", "False"};
  Grammar *grammar = builder->grammar;
  schema = resolve_reference(tool->parameters, schema);
  Value values = member(schema, "enum"), constant = member(schema, "const");
  if (is_given(constant)) values = (Value){VALUE_LIST, 1, .items = &constant};
  Part close = grammar_text(grammar, builder->syntax->argument_close, next);
  if (values.type == VALUE_LIST && values.count) return plain_choice(builder, values, close);

  unsigned types = argument_types(tool->parameters, schema);
  if (!(types & TYPE_STRING) && is_enforced(builder, tool, &schema)) {
    Part json = grammar_json(grammar, &schema, &tool->parameters, close);
    return types == TYPE_BOOLEAN
               ? grammar_either(grammar, json, grammar_choice(grammar, PYTHON_BOOLEANS, 2, close))
               : json;
  }
  const char *keyword = tool->is_strict ? string_keyword(builder->vm, schema) : NULL;
  if (keyword)
    vm_fail(builder->vm, INGOT_ERROR_UNSUPPORTED,
            "the parameters of the tool \"%s\": \"%s\" cannot be enforced on a string in this model's calls",
            tool->name, keyword);
  return grammar_until(grammar, builder->syntax->argument_close, next);
}

static bool is_required(Vm *vm, const Tool *tool, Value name) {
  Value required = member(tool->parameters, "required");
  for (uint32_t i = 0; required.type == VALUE_LIST && i < required.count; i++)
    if (value_equal(vm, required.items[i], name)) return true;
  return false;
}

// In the schema's order.
static Part tagged_arguments(const Builder *builder, const Tool *tool, Part next) {
  Vm *vm = builder->vm;
  Value properties = member(tool->parameters, "properties");
  for (uint32_t i = properties.type == VALUE_DICT ? properties.count : 0; i && !vm->status; i -= 2) {
    Value name = properties.items[i - 2];
    const char *head =
        join_texts(vm, builder->syntax->argument_open, utf8_of(vm, name), builder->syntax->argument_middle);
    Part argument =
        grammar_text(builder->grammar, head, tagged_value(builder, tool, properties.items[i - 1], next));
    next = is_required(vm, tool, name) ? argument : grammar_either(builder->grammar, argument, next);
  }
  return next;
}

static Part calls(const Builder *builder) {
  Grammar *grammar = builder->grammar;
  const Settings *settings = builder->settings;
  const Syntax *syntax = builder->syntax;
  Part all = grammar_declare(grammar), after = PART_END, named = PART_NEVER;
  if (settings->allows_many_calls)
    after = grammar_either(grammar, after, grammar_text(grammar, syntax->call_separator, all));
  Part close = grammar_text(grammar, syntax->call_close, after);
  for (const Tool *tool = settings->tools; tool < settings->tools + settings->tool_count; tool++) {
    Part arguments = (has_json_arguments(syntax) ? json_arguments : tagged_arguments)(builder, tool, close);
    Part call =
        grammar_text(grammar, join_texts(builder->vm, tool->name, syntax->call_middle, ""), arguments);
    named = grammar_either(grammar, named, call);
  }
  grammar_define(grammar, all, grammar_text(grammar, syntax->call_open, named));
  return all;
}

static Part content(const Builder *builder) {
  const Settings *settings = builder->settings;
  if (is_given(settings->choices)) return plain_choice(builder, settings->choices, PART_END);
  return grammar_json(builder->grammar, &settings->schema, &settings->schema, PART_END);
}

static bool has_strict_tool(const Settings *settings) {
  for (uint32_t i = 0; i < settings->tool_count; i++)
    if (settings->tools[i].is_strict) return true;
  return false;
}

static uint32_t find_call_token(Vm *vm, const ingot_pack *pack, const Syntax *syntax) {
  size_t size;
  uint32_t token = first_token_of(pack, syntax->call_open, &size);
  if (!size || !ingot_token_is_control(pack, token))
    vm_fail(vm, INGOT_ERROR_UNSUPPORTED,
            "this model has no token that begins a call, so \"strict\" needs a \"tool_choice\" other than "
            "\"auto\"");
  return token;
}

void answer_grammar_build(Vm *vm, const ingot_pack *pack, const Settings *settings, AnswerGrammar *result) {
  *result = (AnswerGrammar){0};
  if (vm->status || (!is_constrained(settings) && !has_strict_tool(settings))) return;
  Builder builder = {vm, settings, &settings->syntax, vocabulary_of(vm, pack)};
  if (!vm->status) vm->status = grammar_create(builder.vocabulary, &builder.grammar, vm->error);
  if (vm->status) return;

  Grammar *grammar = result->grammar = builder.grammar;
  if (settings->tool_count) result->answer = result->calls = calls(&builder);
  if (!is_constrained(settings))
    result->call_token = find_call_token(vm, pack, builder.syntax);
  else if (!settings->must_call)
    result->answer = grammar_either(grammar, result->calls, content(&builder));
  result->opening = grammar_text(grammar, builder.syntax->content_open, result->answer);
  if (*builder.syntax->open_tag && settings->thinking_budget)
    result->opening =
        grammar_either(grammar, result->opening, grammar_text(grammar, builder.syntax->open_tag, PART_END));
  if (!vm->status) vm->status = grammar_start(grammar, result->answer, vm->error);
}
