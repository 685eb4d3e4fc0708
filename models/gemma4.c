// Gemma 4: Gemma 3's block, with wider heads in the full layers. In the small sizes the last layers attend
// over the caches of earlier ones, and each layer takes an embedding of its own.
#include "models/attention.h"
#include "models/gemma4_experts.h"
#include "models/models.h"

#include <math.h>

// What the windowed layers have in common, or the full ones.
typedef struct {
  ModelConfig sizes;
  Attending how;
  bool keys_are_values;
  const Op *cache; // the latest
} Kind;

// The full layers' sizes have two spellings, of which per_layer_config is the newer.
static ModelConfig sizes_of(Config *config, uint32_t layer, bool is_local) {
  ModelConfig sizes = *config->model;
  uint32_t head_dim = config_size(config, "global_head_dim", 512),
           kv_heads = config_size(config, "num_global_key_value_heads", sizes.kv_heads);
  if (!is_local && !field_is_set(config_field(config, "per_layer_config"))) {
    sizes.head_dim = head_dim;
    if (config_flag(config, "attention_k_eq_v", false)) sizes.kv_heads = kv_heads;
  }
  config_read_layer_sizes(config, layer, &sizes);
  return sizes;
}

static const Op *attention(const Net *net, const Op *x, Kind *kind, bool shares_cache) {
  Attending how = kind->how;
  uint32_t size = net->model->head_dim, width = net->model->kv_heads * size;
  label(net, "qkv");
  if (shares_cache) {
    pass_over(net, "self_attn.k_"); // early checkpoints have these in every layer
    pass_over(net, "self_attn.v_");
  } else {
    const Op *k = linear(net, x, "self_attn.k_proj", width, how.has_bias);
    const Op *v = kind->keys_are_values ? k : linear(net, x, "self_attn.v_proj", width, how.has_bias);
    kind->cache = graph_cache(net->graph, kv_state(net, how), position_heads(net, k, how.k_norm, how.rope),
                              graph_normalize(net->graph, v, size, net->model->norm_epsilon));
  }
  const Op *q = linear(net, x, "self_attn.q_proj", net->model->heads * size, how.has_bias);
  return attend(net, position_heads(net, q, how.q_norm, how.rope), kind->cache, how);
}

static const Op *feed_forward(const Net *net, const Op *x, Nonlinearity *activation) {
  const Op *h = gated_mlp(net, rms_norm(net, x, "pre_feedforward_layernorm"), activation, false);
  return config_flag(net->config, "enable_moe_block", false) ? gemma4_add_experts(net, x, h, activation) : h;
}

// A row with a slice of `size` for each layer.
static const Op *layer_embeddings(const Net *net, const Op *x, uint32_t size) {
  uint32_t width = net->model->layers * size,
           rows = config_size(net->config, "vocab_size_per_layer_input", 0);
  if (rows && rows < net->model->vocab_size)
    config_refuse(net->config, config_field(net->config, "vocab_size_per_layer_input"),
                  "tokens without per-layer embeddings");
  label(net, "embed_layers");
  const Weight *table =
      weight_of(net, "embed_tokens_per_layer.weight", rows ? rows : net->model->vocab_size, width);
  const Op *own = graph_commit(net->graph, scaled(net, graph_gather(net->graph, table), sqrt(size / 2.0)));
  const Op *h = scaled(net, linear(net, x, "per_layer_model_projection", width, false), 1 / sqrt(x->width));
  return graph_commit(
      net->graph,
      sum(net, scaled(net, head_norm(net, h, "per_layer_projection_norm", size), sqrt(0.5)), own));
}

static const Op *add_embedding(const Net *net, const Op *x, const Op *embeddings, Nonlinearity *activation) {
  uint32_t size = embeddings->width / net->model->layers;
  label(net, "embed_gate");
  const Op *gate = activation(net, linear(net, x, "per_layer_input_gate", size, false));
  const Op *h = times(net, gate, slice(net, embeddings, layer_of(net) * size, size));
  label(net, "embed_up");
  h = linear(net, h, "per_layer_projection", x->width, false);
  return sum(net, x, rms_norm(net, h, "post_per_layer_input_norm"));
}

static void build(Net *net) {
  Config *config = net->config;
  uint32_t layers = net->model->layers,
           shared = (uint32_t)config_number(config, "num_kv_shared_layers", 0, layers, 0);
  uint32_t size = (uint32_t)config_number(config, "hidden_size_per_layer_input", 0, 4096, 0);
  bool widens = config_flag(config, "use_double_wide_mlp", false);
  Nonlinearity *activation = activation_in(net, "hidden_activation", gelu_tanh);
  Field ahead = config_field(config, "use_bidirectional_attention");
  if (field_is_word(ahead, "all")) config_refuse(config, ahead, "attention that looks ahead");

  Attending how = {.scoring.scale = 1, .q_norm = "self_attn.q_norm", .k_norm = "self_attn.k_norm"};
  how.has_bias = how.has_output_bias = config_flag(config, "attention_bias", false);
  Kind local = {*net->model, how};
  Kind full = {sizes_of(config, layers - 1, false), how, config_flag(config, "attention_k_eq_v", false)};
  if (config->failed) return;
  const Op *x = graph_commit(net->graph, scaled(net, embedding(net), sqrt(net->model->hidden_size)));
  Net own = net_sized(net, &full.sizes);
  full.how.rope = rope_of(&own, (RopeKeys){"full_attention", .base = 1e6, .proportion = 0.25});
  local.how.rope =
      rope_of(net, (RopeKeys){"sliding_attention", "rope_local_base_freq", 1e4, .is_never_scaled = true});
  local.how.window = config_size(config, "sliding_window", 0);
  const Op *embeddings = size ? layer_embeddings(net, x, size) : NULL;

  while (next_layer(net, x)) {
    uint32_t layer = layer_of(net);
    bool is_local =
        config_layer_is(config, layer, "sliding_attention", (layer + 1) % 6) && layer + 1 < layers;
    bool shares_cache = layer >= layers - shared;
    Kind *kind = is_local ? &local : &full;
    ModelConfig sizes = sizes_of(config, layer, is_local);
    if (sizes.head_dim != kind->sizes.head_dim || sizes.kv_heads != kind->sizes.kv_heads)
      config_refuse(config, config_field(config, "per_layer_config"), "unlike layers of one type");
    if (shares_cache && !kind->cache)
      config_refuse(config, config_field(config, "num_kv_shared_layers"), "sharing with no layer");
    if (config->failed) return;
    if (widens && shares_cache) sizes.intermediate_size *= 2;
    own = net_sized(net, &sizes);
    const Op *h = attention(&own, rms_norm(net, x, "input_layernorm"), kind, shares_cache);
    x = sum(net, x, rms_norm(net, h, "post_attention_layernorm"));
    x = sum(net, x, rms_norm(net, feed_forward(&own, x, activation), "post_feedforward_layernorm"));
    if (embeddings) x = add_embedding(net, x, embeddings, activation);
    x = times(net, x, tensor(net, "layer_scalar", 1, 1));
  }
  head(net, rms_norm(net, x, "norm"), config_number(config, "final_logit_softcapping", 0, 1e6, 0));
}

static const Default defaults[] = {{"num_key_value_heads", 4},
                                   {"head_dim", 256},
                                   {"sliding_window", 512},
                                   {"hidden_size_per_layer_input", 256},
                                   {"tie_word_embeddings", true},
                                   {"vocab_size", 262144},
                                   {0}};

static const Spelling keys[] = {{"top_k_experts", "num_experts_per_tok"}, {0}};

static const Spelling prefixes[] = {{"model.language_model.", "model."},
                                    {"model.vision_tower."},
                                    {"model.audio_tower."},
                                    {"model.embed_vision."},
                                    {"model.embed_audio."},
                                    {0}};

static const Spelling gguf_keys[] = {{"rope.freq_base_swa", "rope_local_base_freq"},
                                     {"attention.key_length_swa", "local_head_dim"},
                                     {"attention.sliding_window_pattern", "layer_types"},
                                     {"attention.shared_kv_layers", "num_kv_shared_layers"},
                                     {"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
                                     {"final_logit_softcapping", "final_logit_softcapping"},
                                     {"expert_count", "num_experts"},
                                     {"expert_used_count", "top_k_experts"},
                                     {"expert_feed_forward_length", "moe_intermediate_size"},
                                     {0}};

static const GgufModule gguf_modules[] = {{"per_layer_token_embd.", "embed_tokens_per_layer."},
                                          {"per_layer_model_proj.", "per_layer_model_projection."},
                                          {"per_layer_proj_norm.", "per_layer_projection_norm."},
                                          {"post_attention_norm.", "post_attention_layernorm."},
                                          {"ffn_norm.", "pre_feedforward_layernorm."},
                                          {"post_ffw_norm.", "post_feedforward_layernorm."},
                                          {"inp_gate.", "per_layer_input_gate."},
                                          {"proj.", "per_layer_projection."},
                                          {"post_norm.", "post_per_layer_input_norm."},
                                          {"layer_output_scale.weight", "layer_scalar"},
                                          {"ffn_gate_inp.scale", "router.scale"},
                                          {"ffn_gate_inp.", "router.proj."},
                                          {"ffn_down_exps.scale", "router.per_expert_scale"},
                                          {"ffn_gate_up_exps.weight", "experts.gate_up_proj"},
                                          {"ffn_down_exps.", "experts.down_proj."},
                                          {"pre_ffw_norm_2.", "pre_feedforward_layernorm_2."},
                                          {"post_ffw_norm_1.", "post_feedforward_layernorm_1."},
                                          {"post_ffw_norm_2.", "post_feedforward_layernorm_2."},
                                          {0}};

// GGUF's usual head is that of the full layers. They have a count of KV heads of their own only where their
// keys are their values. If the tensors say otherwise, they are refused.
static void describe_gguf(json_t *config) {
  json_object_set_new(config, "enable_moe_block",
                      json_boolean(json_is_integer(json_object_get(config, "num_experts"))));
  json_object_set(config, "global_head_dim", json_object_get(config, "head_dim"));
  json_object_set(config, "head_dim", json_object_get(config, "local_head_dim"));
  json_object_set_new(
      config, "attention_k_eq_v",
      json_boolean(gguf_split_ends(config, "num_key_value_heads", "num_global_key_value_heads")));
  json_object_set_new(config, "use_double_wide_mlp",
                      json_boolean(gguf_split_ends(config, "intermediate_size", "last_intermediate_size")));
  json_t *types = json_object_get(config, "layer_types"), *slides;
  size_t layer;
  json_array_foreach (types, layer, slides)
    if (json_is_boolean(slides))
      json_array_set_new(types, layer,
                         json_string(json_is_true(slides) ? "sliding_attention" : "full_attention"));
}

const Architecture architecture_gemma4 = {"gemma4_text",
                                          build,
                                          defaults,
                                          keys,
                                          .wrapper_type = "gemma4",
                                          .prefixes = prefixes,
                                          .gguf = {"gemma4", false, gguf_keys, gguf_modules, describe_gguf}};
