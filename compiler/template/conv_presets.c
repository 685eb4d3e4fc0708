#include "compiler/template/conv_presets.h"

#include <string.h>

// JSON, with ' for " so that it can be read here.
static const char defaults[] =
    "{'name': '', 'system_template': '{system_message}', 'system_message': '',"
    " 'render_empty_system_message': true, 'system_prefix_token_ids': [],"
    " 'add_role_after_system_message': true, 'roles': {}, 'role_templates': {}, 'seps': [],"
    " 'role_content_sep': '', 'role_empty_sep': '', 'stop_str': [], 'stop_token_ids': [],"
    " 'strip_reasoning_in_history': false, 'messages': [], 'function_string': '',"
    " 'use_function_calling': false}";

static const struct {
  const char *name, *base, *values;
} presets[] = {
    {"chatml", NULL,
     "{'system_template': '<|im_start|>system\\n{system_message}<|im_end|>\\n',"
     " 'system_message': 'A conversation between a user and an LLM-based AI assistant. The assistant gives"
     " helpful and honest answers.',"
     " 'roles': {'user': '<|im_start|>user', 'assistant': '<|im_start|>assistant'},"
     " 'seps': ['<|im_end|>\\n'], 'role_content_sep': '\\n', 'role_empty_sep': '\\n',"
     " 'stop_str': ['<|im_end|>'], 'stop_token_ids': [2]}"},
    {"llama-3", NULL,
     "{'system_template': '<|start_header_id|>system<|end_header_id|>\\n\\n{system_message}<|eot_id|>',"
     " 'system_message': 'You are a helpful, respectful and honest assistant.',"
     " 'system_prefix_token_ids': [128000],"
     " 'roles': {'user': '<|start_header_id|>user', 'assistant': '<|start_header_id|>assistant'},"
     " 'seps': ['<|eot_id|>'], 'role_content_sep': '<|end_header_id|>\\n\\n',"
     " 'role_empty_sep': '<|end_header_id|>\\n\\n',"
     " 'stop_str': ['<|end_of_text|>', '<|eot_id|>'], 'stop_token_ids': [128001, 128009]}"},
    {"llama-3_1", "llama-3",
     "{'roles': {'user': '<|start_header_id|>user', 'assistant': '<|start_header_id|>assistant',"
     "           'tool': '<|start_header_id|>ipython'},"
     " 'stop_str': [], 'stop_token_ids': [128001, 128008, 128009]}"},
    {"minicpm5", "chatml",
     "{'system_message': '', 'render_empty_system_message': false, 'system_prefix_token_ids': [0],"
     " 'stop_token_ids': [1, 130073]}"},
    {"mistral_default", NULL,
     "{'system_template': '[INST] {system_message}',"
     " 'system_message': 'Always assist with care, respect, and truth. Respond with utmost utility yet"
     " securely. Avoid harmful, unethical, prejudiced, or negative content. Ensure replies promote fairness"
     " and positivity.',"
     " 'system_prefix_token_ids': [1], 'add_role_after_system_message': false,"
     " 'roles': {'user': '[INST]', 'assistant': '[/INST]', 'tool': '[INST]'},"
     " 'seps': [' '], 'role_content_sep': ' ', 'stop_str': ['</s>'], 'stop_token_ids': [2]}"},
    {"qwen2", "chatml",
     "{'system_message': 'You are a helpful assistant.',"
     " 'stop_str': ['<|endoftext|>', '<|im_end|>'], 'stop_token_ids': [151643, 151645]}"},
    {"qwen3", "qwen2", "{'strip_reasoning_in_history': true}"},
};

static json_t *load(const char *text) {
  Arena arena = {0};
  char *json = arena_format(&arena, "%s", text);
  for (char *quote = strchr(json, '\''); quote; quote = strchr(quote, '\'')) *quote = '"';
  json_t *values = json_loads(json, 0, NULL);
  arena_free(&arena);
  return values;
}

json_t *conv_defaults(void) { return load(defaults); }

json_t *conv_preset(const char *name) {
  for (size_t i = 0; i < COUNT_OF(presets); i++) {
    if (strcmp(presets[i].name, name) != 0) continue;
    json_t *values = presets[i].base ? conv_preset(presets[i].base) : json_object();
    json_object_update_new(values, load(presets[i].values));
    return values;
  }
  return NULL;
}

const char *conv_preset_names(Arena *arena) {
  const char *names = presets[0].name;
  for (size_t i = 1; i < COUNT_OF(presets); i++)
    names = arena_format(arena, "%s, %s", names, presets[i].name);
  return names;
}
