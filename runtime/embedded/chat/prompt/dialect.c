#include "runtime/embedded/chat/prompt/dialect.h"

#include "runtime/embedded/chat/reply/buffer.h"

// The content beside calls.
typedef enum {
  CONTENT_TEXT,  // "" if there is none
  CONTENT_NULL,  // null if there is none
  CONTENT_APART, // null, and any text is a message of its own
} ContentForm;

// Concessions, which are made only to a template that fails without them.
enum {
  ALL_FIELDS = 1,     // tools have a description and parameters, calls an id and a type, and results a name
  TEXT_ARGUMENTS = 2, // JSON text, and not an object
  SHORT_IDS = 4,      // of nine characters, as Mistral's templates demand
  CONCESSION_SETS = 8,
};

typedef struct {
  Vm *vm;
  ContentForm content;
  unsigned concessions;
  Value calls; // the latest
} Dialect;

static void fill_in(Vm *vm, Value *dict, const char *name, Value value) {
  if (!is_given(member(*dict, name)) && is_given(value)) put_member(vm, dict, name, value);
}

static void adapt_id(const Dialect *dialect, Value *owner, const char *name) {
  enum { LENGTH = 9 };
  Vm *vm = dialect->vm;
  if (dialect->concessions & ALL_FIELDS) fill_in(vm, owner, name, string_from_ascii(vm, "call"));
  Value id = member(*owner, name);
  if (!(dialect->concessions & SHORT_IDS) || id.type != VALUE_STRING) return;
  Writer out = {0};
  for (uint32_t i = id.count; i < LENGTH; i++) write_char(vm, &out, '0');
  write_string(vm, &out, string_slice(id, id.count > LENGTH ? id.count - LENGTH : 0, id.count));
  put_member(vm, owner, name, written_string(vm, &out));
}

static Value adapted_call(const Dialect *dialect, Value call) {
  Vm *vm = dialect->vm;
  Value function = member(call, "function"), arguments = member(function, "arguments");
  if (dialect->concessions & TEXT_ARGUMENTS && arguments.type == VALUE_DICT) {
    put_member(vm, &function, "arguments", json_string_of(vm, arguments));
    put_member(vm, &call, "function", function);
  }
  if (dialect->concessions & ALL_FIELDS) fill_in(vm, &call, "type", string_from_ascii(vm, "function"));
  adapt_id(dialect, &call, "id");
  return call;
}

static Value adapted_result(const Dialect *dialect, Value message) {
  Vm *vm = dialect->vm;
  for (uint32_t i = 0; dialect->concessions & ALL_FIELDS && i < dialect->calls.count; i++) {
    Value call = dialect->calls.items[i];
    if (value_equal(vm, member(call, "id"), member(message, "tool_call_id")))
      fill_in(vm, &message, "name", member(member(call, "function"), "name"));
  }
  adapt_id(dialect, &message, "tool_call_id");
  return message;
}

static void push_calling_message(const Dialect *dialect, Value message) {
  Vm *vm = dialect->vm;
  bool has_text = value_is_true(member(message, "content"));
  if (has_text && dialect->content == CONTENT_APART) {
    Value text = message;
    remove_member(vm, &text, "tool_calls");
    vm_push(vm, text);
    message = dict_of(vm, "role", member(message, "role"));
    has_text = false;
  }
  if (!has_text)
    put_member(vm, &message, "content",
               dialect->content == CONTENT_TEXT ? string_from_ascii(vm, "") : value_none());
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < dialect->calls.count; i++)
    vm_push(vm, adapted_call(dialect, dialect->calls.items[i]));
  put_member(vm, &message, "tool_calls", vm_collect(vm, VALUE_LIST, base));
  vm_push(vm, message);
}

// Parameters are described as tools are, and some templates take that for granted.
static Value described(Vm *vm, Value dict) {
  if (dict.type == VALUE_DICT) fill_in(vm, &dict, "description", string_from_ascii(vm, ""));
  return dict;
}

static Value with_all_fields(Vm *vm, Value tool) {
  Value function = described(vm, member(tool, "function")), empty = vm_collect(vm, VALUE_DICT, vm->height);
  if (function.type != VALUE_DICT) return tool;
  fill_in(vm, &function, "parameters", dict_of(vm, "type", string_from_ascii(vm, "object")));
  Value parameters = member(function, "parameters"), properties = member(parameters, "properties");
  if (parameters.type != VALUE_DICT) return tool;
  if (properties.type != VALUE_DICT) properties = empty;
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < properties.count; i++) vm_push(vm, described(vm, properties.items[i]));
  put_member(vm, &parameters, "properties", vm_collect(vm, VALUE_DICT, base));
  put_member(vm, &function, "parameters", parameters);
  put_member(vm, &tool, "function", function);
  return tool;
}

static Value in_dialect(Dialect dialect, Value variables) {
  Vm *vm = dialect.vm;
  Value messages = member(variables, "messages"), tools = member(variables, "tools");
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < messages.count && !vm->status; i++) {
    Value message = messages.items[i], calls = member(message, "tool_calls");
    if (calls.count) {
      dialect.calls = calls;
      push_calling_message(&dialect, message);
    } else {
      vm_push(vm, has_role(message, "tool") ? adapted_result(&dialect, message) : message);
    }
  }
  put_member(vm, &variables, "messages", vm_collect(vm, VALUE_LIST, base));
  if (!(dialect.concessions & ALL_FIELDS) || tools.type != VALUE_LIST) return variables;
  for (uint32_t i = 0; i < tools.count; i++) vm_push(vm, with_all_fields(vm, tools.items[i]));
  put_member(vm, &variables, "tools", vm_collect(vm, VALUE_LIST, base));
  return variables;
}

// Only its figures outlast the call.
static Survey try_dialect(Vm *vm, Template template, Value variables, ContentForm content,
                          unsigned concessions) {
  Vm scratch = vm_fork(vm);
  Survey survey =
      survey_take(&scratch, template, in_dialect((Dialect){&scratch, content, concessions}, variables));
  vm_join(vm, &scratch);
  return survey;
}

static bool is_whole(Survey survey) { return survey.renders && !survey.lost_calls; }

// Where null and "" both work, the wrong one shows as more output: the word None, or an empty turn.
static bool is_better(Survey survey, Survey best, bool may_be_shorter) {
  if (!survey.renders || !best.renders) return survey.renders;
  if (survey.lost_calls != best.lost_calls) return survey.lost_calls < best.lost_calls;
  return may_be_shorter && survey.length < best.length;
}

Survey dialect_choose(Vm *vm, Template template, Value *variables) {
  Value messages = member(*variables, "messages");
  bool has_calls = false, has_null = false;
  for (uint32_t i = 0; i < messages.count; i++) {
    has_calls |= is_given(member(messages.items[i], "tool_calls"));
    has_null |= !is_given(member(messages.items[i], "content"));
  }
  Dialect chosen = {vm};
  Survey best = {0};
  bool is_unsettled = has_calls || is_given(member(*variables, "tools"));
  for (unsigned concessions = 0; concessions < CONCESSION_SETS && is_unsettled; concessions++) {
    bool has_failed = false;
    for (ContentForm content = CONTENT_TEXT; content <= CONTENT_APART; content++) {
      bool may_be_shorter = content == CONTENT_NULL && has_null;
      if (content != CONTENT_TEXT && (!has_calls || (is_whole(best) && !may_be_shorter))) break;
      Survey survey = try_dialect(vm, template, *variables, content, concessions);
      has_failed |= !survey.renders;
      if (!is_better(survey, best, may_be_shorter)) continue;
      best = survey;
      chosen = (Dialect){vm, content, concessions};
    }
    is_unsettled = has_failed && !is_whole(best);
  }
  *variables = in_dialect(chosen, *variables);
  return survey_take(vm, template, *variables);
}
