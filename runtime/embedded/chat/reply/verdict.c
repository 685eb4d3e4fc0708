#include "runtime/embedded/chat/reply/verdict.h"

#include "runtime/embedded/chat/schema/document.h"
#include "runtime/embedded/core/support.h"

static ingot_status report_breach(Document *document, const Value *value, Breach breach, const char *subject,
                                  ingot_error *error) {
  const char *place = path_within(document->vm, value, breach.value);
  const char *rule = path_within(document->vm, document->root, breach.schema);
  if (breach.keyword == ANNOTATION)
    return ingot_fail(error, INGOT_ERROR_REPLY, "%s has a value at %s, which the schema forbids at %s",
                      subject, place, rule);
  return ingot_fail(error, INGOT_ERROR_REPLY, "%s has a value at %s that breaks the schema's \"%s\" at %s",
                    subject, place, keyword_name(breach.keyword), rule);
}

static const char *how_it_ended(const Parser *parser) {
  return parser->place == STOPPED ? "it was cut short by a stop string" : "it was cut short by a stop token";
}

static ingot_status judge_json(const Parser *parser, const Buffer *json, const Value *schema,
                               const char *subject, ingot_error *error) {
  Vm trial = begin_trial(parser->vm);
  ingot_error cause = {"it is too large or too deep, or a pattern takes too long"};
  Document document = {&trial, &cause, schema};
  Value value = parse_json(&trial, text_of(json), json->size);
  Breach breach;
  bool is_valid = is_given(value) && document_allows(&document, schema, &value, NULL, &breach);
  ingot_status status = INGOT_OK;
  if (trial.status == INGOT_ERROR_MEMORY)
    status = out_of_memory(error);
  else if (trial.status)
    status = ingot_fail(error, INGOT_ERROR_REPLY, "%s cannot be checked against its schema: %s", subject,
                        cause.message);
  else if (!is_given(value))
    status = ingot_fail(error, INGOT_ERROR_REPLY, "%s is incomplete: %s", subject, how_it_ended(parser));
  else if (!is_valid)
    status = report_breach(&document, &value, breach, subject, error);
  document_free(&document);
  vm_finish(&trial);
  return status;
}

static ingot_status judge_call(const Parser *parser, const Call *call, ingot_error *error) {
  const char *subject = join_texts(parser->vm, "the call of \"", call->info.name, "\"");
  if (!call->info.is_complete)
    return ingot_fail(error, INGOT_ERROR_REPLY, "%s is unfinished or malformed", subject);
  if (!is_given(call->tool->parameters)) return INGOT_OK;
  return judge_json(parser, &call->arguments, &call->tool->parameters, subject, error);
}

static bool is_a_choice(const Parser *parser) {
  Value choices = parser->settings->choices;
  Value content = string_from_utf8(parser->vm, text_of(&parser->content), parser->content.size);
  for (uint32_t i = 0; i < choices.count; i++)
    if (value_equal(parser->vm, choices.items[i], content)) return true;
  return false;
}

// A number might have gone on.
static bool has_whole_json(const Parser *parser) {
  Vm trial = begin_trial(parser->vm);
  Value value = parse_json(&trial, text_of(&parser->content), parser->content.size);
  end_trial(parser->vm, &trial);
  return is_given(value) && !(type_of_value(value) & TYPE_NUMBER);
}

static ingot_status judge(const Parser *parser, ingot_finish_reason reason, ingot_error *error) {
  const Settings *settings = parser->settings;
  if (reason == INGOT_FINISH_CANCELLED ||
      (reason == INGOT_FINISH_LENGTH && !(is_given(settings->schema) && has_whole_json(parser))))
    return INGOT_OK;
  for (uint32_t i = 0; i < parser->call_count; i++) TRY(judge_call(parser, &parser->calls[i], error));
  if (parser->call_count) return INGOT_OK;
  if (settings->must_call)
    return ingot_fail(error, INGOT_ERROR_REPLY, "the reply ended without the call that is required");
  if (is_given(settings->choices) && !is_a_choice(parser))
    return ingot_fail(error, INGOT_ERROR_REPLY, "the choice is incomplete: %s", how_it_ended(parser));
  return is_given(settings->schema)
             ? judge_json(parser, &parser->content, &settings->schema, "the JSON", error)
             : INGOT_OK;
}

ingot_status judge_answer(const Parser *parser, ingot_finish_reason reason, ingot_error *error) {
  ingot_status status = judge(parser, reason, error);
  return parser->vm->status ? out_of_memory(error) : status;
}
