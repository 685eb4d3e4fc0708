#include "compiler/recipe/model.h"

#include "compiler/base/path.h"
#include "models/models.h"

#include <string.h>

// The keys of model_config beyond those that the model's file asks for.
static const char *const OTHER_KEYS[] = {
    "position_embedding_base", "rope_theta", "rope_scaling", "rope_parameters", "context_window_size",
    "prefill_chunk_size",
    // Switches.
    "hidden_act", "attention_bias", "mlp_bias", "partial_rotary_factor", "sliding_window_size",
    "attention_sink_size", "tensor_parallel_shards", "pipeline_parallel_stages", "disaggregation",
    // What MLC writes for its own runtimes.
    "max_batch_size", "dtype"};

// A feature, and the one value of its key, besides null, that turns it off. It must be off unless the model's
// file reads the key.
typedef struct {
  const char *key, *feature;
  enum { OFF_IF_NULL, OFF_IF_FALSE, OFF_IF_NUMBER } off;
  double number;
} Switch;

static const Switch SWITCHES[] = {
    {"attention_bias", "biases in attention", OFF_IF_FALSE},
    {"mlp_bias", "biases in the MLP", OFF_IF_FALSE},
    {"bias", "biases", OFF_IF_FALSE},
    {"use_sliding_window", "sliding-window attention", OFF_IF_FALSE},
    {"sliding_window", "sliding-window attention", OFF_IF_NUMBER, -1},
    {"sliding_window_size", "sliding-window attention", OFF_IF_NUMBER, -1},
    {"attention_sink_size", "attention sinks", OFF_IF_NUMBER, -1},
    {"attention_chunk_size", "chunked attention"},
    {"partial_rotary_factor", "RoPE over part of a head", OFF_IF_NUMBER, 1},
    {"rotary_pct", "RoPE over part of a head", OFF_IF_NUMBER, 1},
    {"rope_interleaved", "interleaved RoPE", OFF_IF_FALSE},
    {"rope_traditional", "interleaved RoPE", OFF_IF_FALSE},
    {"no_rope_layers", "layers without RoPE"},
    {"use_qk_norm", "norms on queries and keys", OFF_IF_FALSE},
    {"clip_qkv", "clipped projections"},
    {"attn_logit_softcapping", "soft-capped attention scores"},
    {"final_logit_softcapping", "soft-capped logits"},
    {"scale_emb", "scaled embeddings", OFF_IF_NUMBER, 1},
    {"embedding_multiplier", "scaled embeddings", OFF_IF_NUMBER, 1},
    {"scale_depth", "scaled residual branches"},
    {"residual_multiplier", "scaled residual branches", OFF_IF_NUMBER, 1},
    {"attention_multiplier", "a custom attention scale"},
    {"logits_scaling", "scaled logits", OFF_IF_NUMBER, 1},
    {"num_local_experts", "a mixture of experts", OFF_IF_NUMBER, 0},
    {"tensor_parallel_shards", "tensor parallelism", OFF_IF_NUMBER, 1},
    {"pipeline_parallel_stages", "pipeline parallelism", OFF_IF_NUMBER, 1},
    {"disaggregation", "disaggregated serving", OFF_IF_FALSE},
    {"layer_types", "layers of several types"},
    {"embedding_metadata", "an embedding model"},
};

static bool is_on(Config *config, Field mapping, const Switch *entry) {
  Field field = field_get(mapping, entry->key), item;
  bool on = field_is_set(field);
  if (entry->off == OFF_IF_FALSE) config_check(config, field_bool(field, &on, config->error));
  if (entry->off == OFF_IF_NUMBER && field_equals(field, entry->number)) on = false;
  // Llamas that were converted from Qwen state a window that they do not use.
  if (!strcmp(entry->key, "sliding_window") && json_is_false(field_get(mapping, "use_sliding_window").value))
    on = false;
  if (strcmp(entry->key, "layer_types")) return on;
  for (size_t i = 0; (item = field_item(field, i)).value; i++)
    if (!field_is_word(item, "full_attention")) return true;
  return false;
}

static bool has_window(const Config *config) {
  return config_has_read(config, "sliding_window") || config_has_read(config, "sliding_window_size");
}

static void check_switches(Config *config, Field mapping) {
  bool is_source = mapping.value == config->model->file.value || mapping.value == config->model->recipe.value;
  for (const Switch *entry = SWITCHES; entry < SWITCHES + COUNT_OF(SWITCHES); entry++) {
    bool is_mlc_window =
        !strcmp(entry->key, "sliding_window_size") || !strcmp(entry->key, "attention_sink_size");
    bool is_read = is_source && config_has_read(config, entry->key);
    if (is_read || (is_mlc_window && has_window(config)) || !is_on(config, mapping, entry)) continue;
    config_refuse(config, field_get(mapping, entry->key),
                  arena_format(config->arena, "%s in a %s", entry->feature, config->model->model_type));
  }
}

static void check_plain_chat_model(Config *config, Field mapping) {
  Field method = field_get(mapping, "quantization_config"), mlx = field_get(mapping, "quantization");
  // MLX marks its checkpoints with a mapping under the key that recipes use for a name.
  if (json_object_get(mlx.value, "bits")) method = mlx;
  bool is_mxfp4 = config->model->architecture->has_alternating_experts &&
                  field_is_word(field_get(method, "quant_method"), "mxfp4");
  if (field_is_set(method) && !is_mxfp4)
    config_refuse(
        config, field_or(field_get(method, "quant_method"), method),
        "a checkpoint that is quantized that way; use the BF16 or F16 original, or a GGUF file of it");
  Field task = field_get(mapping, "model_task");
  if (field_is_set(task) && !field_is_word(task, "chat")) config_refuse(config, task, "any task but chat");
}

Field model_type_field(const Recipe *recipe) {
  return field_or(field_get(recipe->config, "model_type"), field_get(recipe->root, "model_type"));
}

bool read_model_type(Recipe *recipe, Error *error) {
  Arena *arena = &recipe->job->arena;
  Field chosen = model_type_field(recipe), stated = field_get(recipe->root, "model_type");
  const char *type = NULL;
  if (!field_string(chosen, &type, error)) return false;
  if (!type)
    return field_fail(recipe->config.value ? field_get(recipe->config, "model_type") : stated, error,
                      "is missing");
  ModelConfig *model = &recipe->model;
  model->model_type = lowercase(arena, type);
  model->architecture = architecture_find(model->model_type);
  const char *other = json_string_value(stated.value);
  bool is_alias =
      other && model->architecture && architecture_find(lowercase(arena, other)) == model->architecture;
  Config config = {model, arena, .error = error};
  if (field_is_set(stated) && !field_is_word(stated, type) && !is_alias)
    config_contradict(&config, stated, chosen);
  return !config.failed && (model->architecture ||
                            fail(error, "%s: model_type '%s' is not supported (supported: %s)",
                                 field_place(chosen), model->model_type, architecture_names(arena, false)));
}

// Building the graph once is what reads, and so checks, the keys that are the model's own.
static void read_config(Config *config, ModelConfig *model, Field file) {
  Field text = field_get(file, "text_config");
  bool is_wrapped = model->architecture->wrapper_type && json_is_object(text.value);
  model->file = is_wrapped ? text : file;
  if (is_wrapped) model->wrapper = file;
  check_plain_chat_model(config, file);
  config_read_sizes(config, model);
  Graph graph;
  if (!config->failed) model_graph(config, 0, &graph);
  model->context_limit = config->context_limit;
  Field code = field_get(file, "auto_map");
  check_switches(config, model->file);
  if (field_is_set(code) && !config->failed)
    field_note(code, "names code of the model's own; the pack is a plain %s", model->model_type);
}

// MLC can narrow a window and keep sinks. Until the window is full, that changes nothing.
static void read_mlc_window(Config *config, Recipe *recipe) {
  const ModelConfig *model = &recipe->model;
  if (!has_window(config)) return;
  const char *key = model->file.value ? "sliding_window" : "sliding_window_size";
  uint32_t own = field_equals(config_field(config, key), -1) ? 0 : config_size(config, key, 0);
  Field fields[] = {field_get(recipe->root, "sliding_window_size"),
                    field_get(model->recipe, "sliding_window_size")};
  for (size_t i = 0; i < COUNT_OF(fields); i++) {
    uint32_t window = 0;
    if (!field_equals(fields[i], -1))
      config_check(config, field_integer(fields[i], 1, INT32_MAX, &window, config->error));
    if (window && (!own || window < own) && (!recipe->window || window < recipe->window))
      recipe->window = window;
  }
}

static void check_recipe_keys(Config *config, const Recipe *recipe) {
  for (size_t i = 0; i < COUNT_OF(OTHER_KEYS); i++) PUSH(config->arena, config->keys, OTHER_KEYS[i]);
  PUSH(config->arena, config->keys, NULL);
  config_check(config,
               field_check_keys(recipe->model.recipe, config->keys.items, recipe->is_mlc, config->error));
}

bool read_model(Recipe *recipe, Error *error) {
  ModelConfig *model = &recipe->model;
  model->recipe = field_get(recipe->root, "model_config");
  if (!field_mapping(model->recipe, error)) return false;
  Config config = {model, &recipe->job->arena, .error = error};
  check_plain_chat_model(&config, recipe->root);
  check_plain_chat_model(&config, model->recipe);
  read_config(&config, model, recipe->config);
  check_switches(&config, recipe->root);
  check_switches(&config, model->recipe);
  if (field_is_set(field_get(recipe->root, "sliding_window_size")) ||
      field_is_set(field_get(model->recipe, "sliding_window_size")))
    read_mlc_window(&config, recipe);
  Field vocabulary = field_get(recipe->root, "vocab_size");
  if (field_is_set(vocabulary) && !field_equals(vocabulary, model->vocab_size))
    config_contradict(&config, vocabulary, config_field(&config, "vocab_size"));
  check_recipe_keys(&config, recipe);
  return !config.failed;
}

bool read_shape(Arena *arena, Field file, ModelConfig *model, Error *error) {
  Config config = {model, arena, .error = error};
  read_config(&config, model, file);
  return !config.failed;
}
