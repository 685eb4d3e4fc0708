// OLMo 2 and 3: a norm after each branch and none before it, and norms over all the queries and all the keys.
// OLMo 3 has a window in most layers, whose RoPE is never scaled.
#include "models/attention.h"
#include "models/models.h"

static const Op *attention(const Net *net, const Op *x, Attending how) {
  uint32_t width = net->model->heads * net->model->head_dim,
           kv_width = net->model->kv_heads * net->model->head_dim;
  how.has_output_bias = config_flag(net->config, "attention_bias", false);
  label(net, "qkv");
  const Op *q =
      rms_norm(net, linear(net, x, "self_attn.q_proj", width, how.has_output_bias), "self_attn.q_norm");
  const Op *k =
      rms_norm(net, linear(net, x, "self_attn.k_proj", kv_width, how.has_output_bias), "self_attn.k_norm");
  const Op *v = linear(net, x, "self_attn.v_proj", kv_width, how.has_output_bias);
  const Op *cache = graph_cache(net->graph, kv_state(net, how), position_heads(net, k, NULL, how.rope), v);
  return attend(net, position_heads(net, q, NULL, how.rope), cache, how);
}

static const Op *block(const Net *net, const Op *x, Attending how) {
  x = sum(net, x, rms_norm(net, attention(net, x, how), "post_attention_layernorm"));
  const Op *h = gated_mlp(net, x, activation_in(net, "hidden_act", silu), false);
  return sum(net, x, rms_norm(net, h, "post_feedforward_layernorm"));
}

static void build_2(Net *net) {
  const Op *x = embedding(net);
  Attending how = {rope_of(net, (RopeKeys){0})};
  while (next_layer(net, x)) x = block(net, x, how);
  head(net, rms_norm(net, x, "norm"), 0);
}

static void build_3(Net *net) {
  const Op *x = embedding(net);
  Attending global = {rope_of(net, (RopeKeys){"full_attention", .base = 5e5})};
  Attending local = {rope_of(net, (RopeKeys){"sliding_attention", .base = 5e5, .is_never_scaled = true}),
                     config_size(net->config, "sliding_window", 0)};
  while (next_layer(net, x)) {
    bool is_local = config_layer_is(net->config, layer_of(net), "sliding_attention", (layer_of(net) + 1) % 4);
    x = block(net, x, is_local ? local : global);
  }
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Default defaults[] = {{"rms_norm_eps", 1e-5}, {"sliding_window", 4096}, {0}};

static const Spelling gguf_keys[] = {{"attention.sliding_window_pattern", "sliding_layers"},
                                     {"rope.freq_base_swa", "sliding_rope_theta"},
                                     {"blk.0.attn_output.bias", "attention_bias"},
                                     {0}};

static const GgufModule gguf_modules[] = {{"post_attention_norm.", "post_attention_layernorm."},
                                          {"post_ffw_norm.", "post_feedforward_layernorm."},
                                          {0}};

// GGUF calls both olmo2.
static void describe_gguf(json_t *config) {
  if (json_is_null(json_object_get(config, "sliding_window"))) return;
  json_object_set_new(config, "model_type", json_string("olmo3"));
  json_object_set_new(
      config, "rope_parameters",
      json_pack("{s{sO}}", "sliding_attention", "rope_theta", json_object_get(config, "sliding_rope_theta")));
  json_t *sliding = json_object_get(config, "sliding_layers"), *types = json_array(), *slides;
  size_t layer;
  json_array_foreach (sliding, layer, slides)
    json_array_append_new(types, json_string(json_is_true(slides) ? "sliding_attention" : "full_attention"));
  json_object_set(config, "layer_types", json_is_null(sliding) ? sliding : types);
  json_decref(types);
}

const Architecture architecture_olmo2 = {"olmo2", build_2, defaults,
                                         .gguf = {"olmo2", false, gguf_keys, gguf_modules, describe_gguf}};
const Architecture architecture_olmo3 = {"olmo3", build_3, defaults, .gguf.modules = gguf_modules};
