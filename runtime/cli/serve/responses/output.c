#include "runtime/cli/serve/responses/output.h"

#include "runtime/cli/fields.h"

#include <string.h>
#include <time.h>

typedef struct {
  const char *type, *id_prefix;
  const char *stem; // of the events that carry its text
  const char *part; // the type of its one part, if its text is in one
} ItemKind;

static const ItemKind REASONING = {"reasoning", "rs", "reasoning_text", "reasoning_text"},
                      MESSAGE = {"message", "msg", "output_text", "output_text"},
                      CALL = {"function_call", "fc", "function_call_arguments"};

struct Output {
  Task *task;
  bool streams, is_cut;
  json_t *response, *items;

  // The item that is being written, if `kind` is set. It joins `items` when it ends.
  const ItemKind *kind;
  json_t *item;
  FILE *writer;
  char *text;
  size_t text_size;
};

Output *output_create(const json_t *request, Task *task) {
  static const char *const ECHOED[] = {"instructions",
                                       "max_output_tokens",
                                       "metadata",
                                       "parallel_tool_calls",
                                       "reasoning",
                                       "temperature",
                                       "text",
                                       "tool_choice",
                                       "tools",
                                       "top_p",
                                       NULL};
  Output *output = resize(NULL, 1, sizeof *output);
  *output = (Output){task, json_is_true(field(request, "stream")), .items = json_array()};
  output->response = json_pack("{ss ss sn sn sn sO sb sb ss s[]}", "object", "response", "status",
                               "in_progress", "error", "incomplete_details", "usage", "output", output->items,
                               "store", false, "parallel_tool_calls", true, "tool_choice", "auto", "tools");
  for (const char *const *key = ECHOED; *key; key++)
    if (field(request, *key)) json_object_set(output->response, *key, field(request, *key));
  return output;
}

void output_free(Output *output) {
  if (output->kind) (void)fclose(output->writer);
  free(output->text);
  json_decref(output->item);
  json_decref(output->items);
  json_decref(output->response);
  free(output);
}

// Events. Each function takes over the members that it is given.

static char *write_event(Output *output, json_t *type, json_t *members) {
  json_t *event =
      json_pack("{so sI}", "type", type, "sequence_number", (json_int_t)output->task->typed_events++);
  json_object_update_new(event, members);
  return to_text(event);
}

static void send_event(Output *output, const char *stem, const char *suffix, json_t *members) {
  if (!output->streams) {
    json_decref(members);
    return;
  }
  char *text = write_event(output, json_sprintf("response.%s%s", stem, suffix), members);
  job_send_event(output->task->job, text);
  free(text);
}

static json_int_t item_index(const Output *output) { return (json_int_t)json_array_size(output->items); }

static void send_item(Output *output, const char *suffix) {
  send_event(output, "output_item", suffix,
             json_pack("{sI sO}", "output_index", item_index(output), "item", output->item));
}

static void send_within_item(Output *output, const char *stem, const char *suffix, json_t *members) {
  json_object_set(members, "item_id", field(output->item, "id"));
  json_object_set_new(members, "output_index", json_integer(item_index(output)));
  if (output->kind->part) json_object_set_new(members, "content_index", json_integer(0));
  send_event(output, stem, suffix, members);
}

static void send_text(Output *output, const char *suffix, const char *key, json_t *text) {
  json_t *logprobs = output->kind == &MESSAGE ? json_array() : NULL;
  send_within_item(output, output->kind->stem, suffix,
                   json_pack("{sO so*}", key, text, "logprobs", logprobs));
}

// Items

static json_t *make_part(const ItemKind *kind, json_t *text) {
  return json_pack("{ss so so*}", "type", kind->part, "text", text, "annotations",
                   kind == &MESSAGE ? json_array() : NULL);
}

static bool is_json(const char *text, size_t size) {
  json_t *value = json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
  bool is_valid = value != NULL;
  json_decref(value);
  return is_valid;
}

static void end_item(Output *output) {
  const ItemKind *kind = output->kind;
  if (!kind) return;
  if (fclose(output->writer) != 0) die(EXIT_FAILURE, "out of memory");
  json_t *text = json_stringn(output->text, output->text_size);
  bool is_whole = kind == &CALL ? is_json(output->text, output->text_size) : !output->is_cut;
  json_object_set_new(output->item, "status", json_string(is_whole ? "completed" : "incomplete"));
  send_text(output, ".done", kind->part ? "text" : "arguments", text);
  if (kind->part) {
    json_t *part = make_part(kind, text);
    json_array_append(field(output->item, "content"), part);
    send_within_item(output, "content_part", ".done", json_pack("{so}", "part", part));
  } else {
    json_object_set_new(output->item, "arguments", text);
  }
  send_item(output, ".done");
  json_array_append_new(output->items, output->item);
  free(output->text);
  output->kind = NULL;
  output->item = NULL;
  output->text = NULL;
}

// What follows the prefix of an id.
static const char *id_digits(const json_t *object) {
  return strpbrk(json_string_value(field(object, "id")), "-_") + 1;
}

// Takes over the members that are particular to the kind.
static void begin_item(Output *output, const ItemKind *kind, json_t *members) {
  end_item(output);
  json_t *id =
      json_sprintf("%s_%s%zu", kind->id_prefix, id_digits(output->response), json_array_size(output->items));
  output->kind = kind;
  output->item = json_pack("{ss so ss}", "type", kind->type, "id", id, "status", "in_progress");
  json_object_update_new(output->item, members);
  output->writer = open_memstream(&output->text, &output->text_size);
  if (!output->writer) die(EXIT_FAILURE, "out of memory");
  send_item(output, ".added");
  if (kind->part)
    send_within_item(output, "content_part", ".added",
                     json_pack("{so}", "part", make_part(kind, json_string(""))));
}

static void begin_message(Output *output) {
  begin_item(output, &MESSAGE, json_pack("{ss s[]}", "role", "assistant", "content"));
}

static void add_text(Output *output, const ItemKind *kind, json_t *text) {
  if (!json_string_length(text)) return;
  if (output->kind != kind && kind == &MESSAGE) begin_message(output);
  if (output->kind != kind && kind == &REASONING)
    begin_item(output, kind, json_pack("{s[] s[]}", "summary", "content"));
  (void)fwrite(json_string_value(text), 1, json_string_length(text), output->writer);
  send_text(output, ".delta", "delta", text);
}

// The response

static void begin_response(Output *output, const json_t *chunk) {
  json_object_update_new(output->response,
                         json_pack("{so sO sO}", "id", json_sprintf("resp_%s", id_digits(chunk)),
                                   "created_at", field(chunk, "created"), "model", field(chunk, "model")));
  send_event(output, "created", "", json_pack("{sO}", "response", output->response));
  send_event(output, "in_progress", "", json_pack("{sO}", "response", output->response));
}

static json_t *translate_usage(const json_t *usage) {
  json_int_t input = json_integer_value(field(usage, "prompt_tokens"));
  json_int_t cached = json_integer_value(field(field(usage, "prompt_tokens_details"), "cached_tokens"));
  return json_pack("{sI s{sI sI} sO sO sO}", "input_tokens", input, "input_tokens_details", "cached_tokens",
                   cached, "cache_write_tokens", input - cached, "output_tokens",
                   field(usage, "completion_tokens"), "output_tokens_details",
                   field(usage, "completion_tokens_details"), "total_tokens", field(usage, "total_tokens"));
}

void output_add_chunk(Output *output, const json_t *chunk) {
  const json_t *choice = json_array_get(field(chunk, "choices"), 0), *delta = field(choice, "delta");
  const json_t *call = json_array_get(field(delta, "tool_calls"), 0), *function = field(call, "function");
  if (!field(output->response, "id")) begin_response(output, chunk);
  add_text(output, &REASONING, field(delta, "reasoning_content"));
  add_text(output, &MESSAGE, field(delta, "content"));
  if (field(call, "id"))
    begin_item(output, &CALL,
               json_pack("{sO sO ss}", "call_id", field(call, "id"), "name", field(function, "name"),
                         "arguments", ""));
  add_text(output, &CALL, field(function, "arguments"));
  output->is_cut |= is_text(field(choice, "finish_reason"), "length");
  if (field(chunk, "usage"))
    json_object_set_new(output->response, "usage", translate_usage(field(chunk, "usage")));
}

Answer output_finish(Output *output) {
  // Agents take a turn without a message or a call for one that goes on.
  if (!output->is_cut && (!output->kind || output->kind == &REASONING)) begin_message(output);
  end_item(output);
  json_t *response = output->response;
  const char *status = output->is_cut ? "incomplete" : "completed";
  json_object_set_new(response, "status", json_string(status));
  if (output->is_cut)
    json_object_set_new(response, "incomplete_details", json_pack("{ss}", "reason", "max_output_tokens"));
  else
    json_object_set_new(response, "completed_at", json_integer(time(NULL)));
  if (!output->streams) return (Answer){200, json_incref(response)};
  return (Answer){200, .text = write_event(output, json_sprintf("response.%s", status),
                                           json_pack("{sO}", "response", response))};
}

json_t *output_abandon(Output *output) {
  output->is_cut = true;
  end_item(output);
  return json_incref(output->items);
}
