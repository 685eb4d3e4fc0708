#include "runtime/embedded/chat/prompt/survey.h"

#include "runtime/embedded/chat/reply/buffer.h"
#include "runtime/embedded/chat/template/interpreter.h"

// A label is this, a number and an underscore: nothing that a template would trim, escape or change the case
// of.
#define LABEL "_80417_"

typedef struct {
  bool *is_lost; // the survey's
  bool is_seen, is_text, is_call;
} Label;

typedef struct {
  Vm *vm;
  Label *labels;
  uint32_t count, capacity;
} Labels;

static Value next_label(Labels *labels, Label label) {
  Vm *vm = labels->vm;
  Label *grown = vm_reserve(vm, labels->labels, labels->count, 1, &labels->capacity, sizeof *grown);
  if (!grown) return value_undefined();
  Writer out = {0};
  write_format(vm, &out, LABEL "%u_", labels->count);
  labels->labels = grown;
  grown[labels->count++] = label;
  return written_string(vm, &out);
}

// For tools and calls, which may be wrapped in a "function".
static Value with_name_labelled(Labels *labels, Value item, Label label) {
  Value function = member(item, "function");
  if (function.type == VALUE_DICT)
    put_member(labels->vm, &item, "function", with_name_labelled(labels, function, label));
  else if (is_given(member(item, "name")))
    put_member(labels->vm, &item, "name", next_label(labels, label));
  return item;
}

// Documents have no standard keys, so their longest string stands for them.
static Value with_body_labelled(Labels *labels, Value document, Label label) {
  if (document.type != VALUE_DICT) return next_label(labels, label);
  const Value *longest = NULL;
  for (const Value *value = document.items + 1; value < document.items + document.count; value += 2)
    if (value->type == VALUE_STRING && value->count > (longest ? longest->count : 0)) longest = value;
  if (!longest)
    return document.count ? dict_with(labels->vm, document, *document.items, next_label(labels, label))
                          : document;
  return dict_with(labels->vm, document, longest[-1], next_label(labels, label));
}

static void label_list(Labels *labels, Value *owner, const char *name, Label label,
                       Value (*labelled)(Labels *, Value, Label)) {
  Vm *vm = labels->vm;
  Value list = member(*owner, name);
  if (list.type != VALUE_LIST) return;
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < list.count; i++) vm_push(vm, labelled(labels, list.items[i], label));
  put_member(vm, owner, name, vm_collect(vm, VALUE_LIST, base));
}

static Value labelled_message(Labels *labels, Value message, MessageGaps *gaps) {
  Vm *vm = labels->vm;
  Value name = member(message, "name");
  bool has_text = value_is_true(member(message, "content"));
  if (has_text)
    put_member(vm, &message, "content", next_label(labels, (Label){&gaps->text, .is_text = true}));
  // A result's name only repeats its call's.
  if (has_text && name.type == VALUE_STRING && name.count && !has_role(message, "tool") &&
      !has_role(message, "ipython") && !value_equal(vm, name, member(message, "role")))
    put_member(vm, &message, "name", next_label(labels, (Label){&gaps->name}));
  label_list(labels, &message, "tool_calls", (Label){&gaps->calls, .is_call = true}, with_name_labelled);
  return message;
}

static Value labelled_variables(Labels *labels, Value variables, Survey *survey) {
  Vm *vm = labels->vm;
  Value messages = member(variables, "messages");
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < messages.count && !vm->status; i++) {
    survey->messages[i] = (MessageGaps){0};
    vm_push(vm, labelled_message(labels, messages.items[i], &survey->messages[i]));
  }
  put_member(vm, &variables, "messages", vm_collect(vm, VALUE_LIST, base));
  label_list(labels, &variables, "tools", (Label){&survey->lost_tools}, with_name_labelled);
  label_list(labels, &variables, "documents", (Label){&survey->lost_documents}, with_body_labelled);
  return variables;
}

static void find_labels(const Labels *labels, Value output, Survey *survey) {
  Value start = string_from_ascii(labels->vm, LABEL);
  for (int64_t at = 0;
       !labels->vm->status && (at = string_find(labels->vm, output, start, (uint32_t)at)) >= 0;) {
    uint32_t number = 0;
    for (at += start.count; at < output.count && is_digit(code_of(output.chars[at])); at++)
      number = number * 10 + hex_digit_value(code_of(output.chars[at]));
    if (number < labels->count) labels->labels[number].is_seen = true;
  }
  for (uint32_t i = 0; i < labels->count; i++) {
    Label label = labels->labels[i];
    *label.is_lost |= !label.is_seen;
    survey->shows_text |= label.is_seen && label.is_text;
    survey->lost_calls += !label.is_seen && label.is_call;
  }
}

Value template_try_in(Vm *vm, Vm *trial, Template template, Value variables) {
  ingot_error cause;
  *trial = vm_fork(vm);
  trial->error = &cause;
  Value output = template_run(trial, template.section, template.size, variables);
  trial->error = NULL;
  if (!vm->status && trial->status == INGOT_ERROR_MEMORY) vm_fail(vm, trial->status, "%s", cause.message);
  return output;
}

Survey survey_take(Vm *vm, Template template, Value variables) {
  Survey survey = {.messages = vm_allocate(vm, member(variables, "messages").count, sizeof(MessageGaps))};
  Vm scratch = vm_fork(vm), trial;
  Labels labels = {&scratch};
  Value output = template_try_in(&scratch, &trial, template, labelled_variables(&labels, variables, &survey));
  if (!trial.status) find_labels(&labels, output, &survey);
  survey.renders = !trial.status && !scratch.status;
  survey.length = output.count;
  vm_finish(&trial);
  vm_join(vm, &scratch);
  return survey;
}
