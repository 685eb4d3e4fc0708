#include "compiler/recipe/model.h"

#include "compiler/base/path.h"

#include <string.h>

#define QUANTIZED                                                                                            \
  "a checkpoint that is quantized that way; use the BF16 or F16 original, or a GGUF file of it"

enum { MAX_LAYERS = 4096 };

static const char *const SHAPE_KEYS[] = {
    "num_hidden_layers", "hidden_size", "intermediate_size", "vocab_size", "num_attention_heads",
    "num_key_value_heads", "head_dim", "rms_norm_eps", "tie_word_embeddings", "position_embedding_base",
    "rope_theta", "rope_scaling", "rope_parameters", "max_position_embeddings", "context_window_size",
    "prefill_chunk_size",
    // Switches, which must be off.
    "hidden_act", "attention_bias", "mlp_bias", "partial_rotary_factor", "sliding_window_size",
    "attention_sink_size", "tensor_parallel_shards", "pipeline_parallel_stages", "disaggregation",
    // What MLC writes for its own runtimes.
    "max_batch_size", "dtype", NULL};

static const char *const ROPE_KEYS[] = {"rope_type",
                                        "type",
                                        "rope_theta",
                                        "partial_rotary_factor",
                                        "factor",
                                        "low_freq_factor",
                                        "high_freq_factor",
                                        "original_max_position_embeddings",
                                        NULL};

// A feature that is not supported, and the one value of its key, besides null, that turns it off.
typedef struct {
  const char *key, *feature;
  enum { OFF_IF_NULL, OFF_IF_FALSE, OFF_IF_NUMBER } off;
  double number;
} Switch;

static const Switch SWITCHES[] = {
    {"quantization_config", QUANTIZED},
    {"quantization", QUANTIZED},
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
    {"embedding_metadata", "an embedding model"},
};

// Where a type of model reads its config otherwise than Llama does.
typedef struct {
  const char *model_type;
  uint32_t kv_heads, head_dim; // what transformers takes if config.json lacks the key; 0 to derive it
  uint32_t window;             // the same, for a type whose attention has a sliding window
  const char *exempt[3];       // switches that need not be off
} Dialect;

static const Dialect DIALECTS[] = {
    // Sinks only matter once the window slides, and the context ends before that.
    {"mistral", 8, 0, 4096, {"sliding_window", "sliding_window_size", "attention_sink_size"}},
    // Qwen's window waits for use_sliding_window, and Qwen2 has its biases whatever the config says.
    {"qwen2", 32, 0, 0, {"sliding_window", "attention_bias"}},
    {"qwen3", 32, 128, 0, {"sliding_window"}},
};

static Dialect find_dialect(const char *model_type) {
  for (size_t i = 0; i < COUNT_OF(DIALECTS); i++)
    if (!strcmp(DIALECTS[i].model_type, model_type)) return DIALECTS[i];
  return (Dialect){model_type};
}

static bool is_exempt(const Dialect *dialect, const char *key) {
  for (size_t i = 0; i < COUNT_OF(dialect->exempt) && dialect->exempt[i]; i++)
    if (!strcmp(dialect->exempt[i], key)) return true;
  return false;
}

static bool refuse(Field field, const char *feature, Error *error) {
  return field_fail(field, error, "is %.60s, and Ingot does not support %s", field_text(field), feature);
}

static bool check_switch(Field mapping, const Switch *entry, Error *error) {
  Field field = field_get(mapping, entry->key);
  bool on = field_is_set(field);
  if (entry->off == OFF_IF_FALSE && !field_bool(field, &on, error)) return false;
  if (entry->off == OFF_IF_NUMBER && field_equals(field, entry->number)) on = false;
  // MLX marks its checkpoints with a mapping under the key that recipes use for a name.
  if (!strcmp(entry->key, "quantization")) on = json_object_get(field.value, "bits");
  // Llamas that were converted from Qwen state a window that they do not use.
  if (!strcmp(entry->key, "sliding_window") && json_is_false(field_get(mapping, "use_sliding_window").value))
    on = false;
  // Of all that a quantization_config says, quant_method is what names it.
  return !on || refuse(field_or(field_get(field, "quant_method"), field), entry->feature, error);
}

// Every item of the key, if it is set, must be `word`.
static bool expect_word(Field mapping, const char *key, const char *word, const char *feature, Error *error) {
  Field list = field_get(mapping, key), item;
  for (size_t i = 0; (item = field_item(list, i)).value; i++)
    if (!field_is_word(item, word)) return refuse(item, feature, error);
  return true;
}

static bool check_features(Field mapping, const Dialect *dialect, Error *error) {
  for (size_t i = 0; i < COUNT_OF(SWITCHES); i++)
    if (!is_exempt(dialect, SWITCHES[i].key) && !check_switch(mapping, &SWITCHES[i], error)) return false;
  return (field_is_word(field_get(mapping, "hidden_act"), "swish") ||
          expect_word(mapping, "hidden_act", "silu", "any activation but silu", error)) &&
         expect_word(mapping, "layer_types", "full_attention", "any layer but full_attention", error) &&
         expect_word(mapping, "model_task", "chat", "any task but chat", error);
}

static bool contradict(Field field, Field other, Error *error) {
  return field_fail(field, error, "is %s, which contradicts %s: %s is %s", field_text(field),
                    field_place(other), other.path, field_text(other));
}

Field model_type_field(const Recipe *recipe) {
  return field_or(field_get(recipe->config, "model_type"), field_get(recipe->root, "model_type"));
}

bool read_model_type(Recipe *recipe, Error *error) {
  Field chosen = model_type_field(recipe), stated = field_get(recipe->root, "model_type");
  const char *type = NULL;
  if (!field_string(chosen, &type, error)) return false;
  if (!type)
    return field_fail(recipe->config.value ? field_get(recipe->config, "model_type") : stated, error,
                      "is missing");
  if (field_is_set(stated) && !field_is_word(stated, type)) return contradict(stated, chosen, error);
  recipe->model.model_type = lowercase(&recipe->job->arena, type);
  return true;
}

typedef struct {
  Field config, shape; // config.json and the recipe's model_config
  Dialect dialect;
  Error *error;
} Sources;

// Where a key is set, for errors about its value, or else where it should have been.
static Field locate(const Sources *sources, const char *key) {
  Field config = field_get(sources->config, key), shape = field_get(sources->shape, key);
  return sources->config.value && !field_is_set(shape) ? config : field_or(config, shape);
}

// Leaves `value` alone if neither source has the key. A size that is still 0 was required.
static bool read_size(const Sources *sources, const char *key, uint32_t maximum, uint32_t *value) {
  Field config = field_get(sources->config, key), shape = field_get(sources->shape, key);
  uint32_t from_config = 0, from_shape = 0; // MLC writes 0 for "not given"
  if (!field_integer(config, 1, maximum, &from_config, sources->error) ||
      !field_integer(shape, *value ? 0 : 1, maximum, &from_shape, sources->error))
    return false;
  if (from_config && from_shape && from_config != from_shape)
    return contradict(shape, config, sources->error);
  if (from_config || from_shape) *value = from_config ? from_config : from_shape;
  return *value || field_fail(locate(sources, key), sources->error, "is missing");
}

// A key that is null, unlike one that is absent, asks for the derived size.
static uint32_t default_size(const Sources *sources, const char *key, uint32_t own, uint32_t derived) {
  return own && sources->config.value && !field_get(sources->config, key).value ? own : derived;
}

static bool read_sizes(const Sources *sources, ModelConfig *model) {
  if (!read_size(sources, "num_hidden_layers", MAX_LAYERS, &model->layers) ||
      !read_size(sources, "hidden_size", MAX_DIMENSION, &model->hidden_size) ||
      !read_size(sources, "intermediate_size", MAX_DIMENSION, &model->intermediate_size) ||
      !read_size(sources, "vocab_size", MAX_DIMENSION, &model->vocab_size) ||
      !read_size(sources, "num_attention_heads", MAX_DIMENSION, &model->heads))
    return false;
  model->kv_heads = default_size(sources, "num_key_value_heads", sources->dialect.kv_heads, model->heads);
  model->head_dim =
      default_size(sources, "head_dim", sources->dialect.head_dim, model->hidden_size / model->heads);
  if (!read_size(sources, "num_key_value_heads", MAX_DIMENSION, &model->kv_heads) ||
      !read_size(sources, "head_dim", MAX_DIMENSION / model->heads, &model->head_dim))
    return false;
  if (model->heads % model->kv_heads)
    return field_fail(locate(sources, "num_key_value_heads"), sources->error,
                      "is %u, which does not divide num_attention_heads, %u", model->kv_heads, model->heads);
  if (model->head_dim % 2)
    return field_fail(locate(sources, "head_dim"), sources->error, "is %u, but RoPE needs an even size",
                      model->head_dim);
  return true;
}

// Reads one number from every field that may give it.
static bool read_number(const Field *fields, size_t count, double minimum, double maximum, double *value,
                        Error *error) {
  const Field *first = NULL;
  for (const Field *field = fields; field < fields + count; field++) {
    if (!field_is_set(*field)) continue;
    if (first && !field_equals(*field, *value)) return contradict(*field, *first, error);
    if (!field_number(*field, minimum, maximum, value, error)) return false;
    if (!first) first = field;
  }
  return true;
}

static bool read_norm_and_head(const Sources *sources, ModelConfig *model) {
  Field epsilons[] = {field_get(sources->config, "rms_norm_eps"), field_get(sources->shape, "rms_norm_eps")};
  model->norm_epsilon = 1e-6;
  if (!read_number(epsilons, COUNT_OF(epsilons), 0, 1, &model->norm_epsilon, sources->error)) return false;

  Field config = field_get(sources->config, "tie_word_embeddings");
  Field shape = field_get(sources->shape, "tie_word_embeddings");
  if (!field_bool(config, &model->tied_head, sources->error)) return false;
  bool config_tied = model->tied_head;
  if (!field_bool(shape, &model->tied_head, sources->error)) return false;
  return !field_is_set(config) || config_tied == model->tied_head ||
         contradict(shape, config, sources->error);
}

// transformers 5 moved rope_theta and rope_scaling into rope_parameters.
static Field rope_field(Field mapping) {
  Field scaling = field_get(mapping, "rope_scaling"), parameters = field_get(mapping, "rope_parameters");
  return field_is_set(scaling) || !parameters.value ? scaling : parameters;
}

static bool read_scaling(const Sources *sources, Field rope, RopeScaling *scaling) {
  Error *error = sources->error;
  if (!field_mapping(rope, error)) return false;
  Field type = field_or(field_get(rope, "rope_type"), field_get(rope, "type"));
  if (field_is_set(type) && !field_is_word(type, "default") && !field_is_word(type, "llama3"))
    return refuse(type, "any RoPE scaling but llama3", error);
  if (!field_check_keys(rope, ROPE_KEYS, false, error) || !check_features(rope, &sources->dialect, error))
    return false;
  Field factor = field_get(rope, "factor");
  if (!field_is_set(type) && field_is_set(factor))
    return field_fail(rope, error, "has a factor but no rope_type");
  if (!field_is_word(type, "llama3")) return true;

  Field low = field_get(rope, "low_freq_factor"), high = field_get(rope, "high_freq_factor");
  Field original = field_get(rope, "original_max_position_embeddings");
  Field required[] = {factor, low, high, original};
  for (size_t i = 0; i < COUNT_OF(required); i++)
    if (!field_is_set(required[i])) return field_fail(required[i], error, "is missing");
  if (!field_number(factor, 1e-6, 1e6, &scaling->factor, error) ||
      !field_number(low, 1e-6, 1e6, &scaling->low_freq_factor, error) ||
      !field_number(high, 1e-6, 1e6, &scaling->high_freq_factor, error) ||
      !field_integer(original, 1, INT32_MAX, &scaling->original_context, error))
    return false;
  return scaling->high_freq_factor > scaling->low_freq_factor ||
         field_fail(high, error, "must be greater than low_freq_factor");
}

static bool same_scaling(const RopeScaling *a, const RopeScaling *b) {
  return a->factor == b->factor && a->low_freq_factor == b->low_freq_factor &&
         a->high_freq_factor == b->high_freq_factor && a->original_context == b->original_context;
}

static bool read_rope(const Sources *sources, ModelConfig *model) {
  Field config = rope_field(sources->config), shape = rope_field(sources->shape);
  RopeScaling from_config = {0}, from_shape = {0};
  if (!read_scaling(sources, config, &from_config) || !read_scaling(sources, shape, &from_shape))
    return false;
  if (config.value && shape.value && !same_scaling(&from_config, &from_shape))
    return contradict(shape, config, sources->error);
  model->rope_scaling = config.value ? from_config : from_shape;

  Field mlc_base = field_get(sources->shape, "position_embedding_base");
  Field bases[] = {field_or(field_get(config, "rope_theta"), field_get(sources->config, "rope_theta")),
                   field_get(shape, "rope_theta"), field_get(sources->shape, "rope_theta"),
                   field_equals(mlc_base, 0) ? (Field){0} : mlc_base};
  model->rope_base = 10000;
  return read_number(bases, COUNT_OF(bases), 1, 1e15, &model->rope_base, sources->error);
}

// The narrowest window that anything states. MLC may narrow the model's, and writes -1 for none.
static bool read_window(const Sources *sources, Recipe *recipe) {
  if (!sources->dialect.window) return true;
  recipe->window = default_size(sources, "sliding_window", sources->dialect.window, 0);
  Field fields[] = {field_get(sources->config, "sliding_window"),
                    field_get(recipe->root, "sliding_window_size"),
                    field_get(sources->shape, "sliding_window_size")};
  for (size_t i = 0; i < COUNT_OF(fields); i++) {
    uint32_t window = 0;
    if (!field_equals(fields[i], -1) && !field_integer(fields[i], 1, INT32_MAX, &window, sources->error))
      return false;
    if (window && (!recipe->window || window < recipe->window)) recipe->window = window;
  }
  return true;
}

bool read_model(Recipe *recipe, Error *error) {
  ModelConfig *model = &recipe->model;
  Sources sources = {recipe->config, field_get(recipe->root, "model_config"), find_dialect(model->model_type),
                     error};
  if (!field_check_keys(sources.shape, SHAPE_KEYS, recipe->is_mlc, error) ||
      !check_features(recipe->root, &sources.dialect, error) ||
      !check_features(sources.shape, &sources.dialect, error) ||
      !check_features(sources.config, &sources.dialect, error) || !read_sizes(&sources, model) ||
      !read_norm_and_head(&sources, model) || !read_rope(&sources, model) || !read_window(&sources, recipe))
    return false;
  Field code = field_get(recipe->config, "auto_map");
  if (field_is_set(code))
    field_note(code, "names code of the model's own; the pack is a plain %s", model->model_type);
  Field vocabulary = field_get(recipe->root, "vocab_size");
  if (field_is_set(vocabulary) && !field_equals(vocabulary, model->vocab_size))
    return contradict(vocabulary, locate(&sources, "vocab_size"), error);
  return field_integer(locate(&sources, "max_position_embeddings"), 1, INT32_MAX, &recipe->trained_context,
                       error);
}

bool read_shape(Field config, ModelConfig *model, Error *error) {
  Sources sources = {config, .dialect = find_dialect(model->model_type), .error = error};
  return check_features(config, &sources.dialect, error) && read_sizes(&sources, model) &&
         read_norm_and_head(&sources, model) && read_rope(&sources, model);
}
