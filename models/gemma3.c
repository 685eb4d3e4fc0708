// Gemma 3: a norm on both sides of each branch, and a window in most layers, which have a RoPE of their own.
#include "models/attention.h"
#include "models/models.h"

#include <math.h>

static const Op *block(const Net *net, const Op *x, Attending how) {
  const Op *h = self_attention(net, rms_norm(net, x, "input_layernorm"), how);
  x = sum(net, x, rms_norm(net, h, "post_attention_layernorm"));
  Nonlinearity *activation = activation_in(net, "hidden_activation", gelu_tanh);
  h = gated_mlp(net, rms_norm(net, x, "pre_feedforward_layernorm"), activation, false);
  return sum(net, x, rms_norm(net, h, "post_feedforward_layernorm"));
}

static void build(Net *net) {
  Config *config = net->config;
  net->gain_offset = 1;
  const Op *x = graph_commit(net->graph, scaled(net, embedding(net), sqrt(net->model->hidden_size)));
  Rope global = rope_of(net, (RopeKeys){"full_attention", .base = 1e6});
  Rope local =
      rope_of(net, (RopeKeys){"sliding_attention", "rope_local_base_freq", 1e4, .is_never_scaled = true});
  uint32_t window = config_size(config, "sliding_window", 0),
           period = config_size(config, "sliding_window_pattern", 6);

  Attending how = {.q_norm = "self_attn.q_norm", .k_norm = "self_attn.k_norm"};
  how.scoring.scale = 1 / sqrt(config_number(config, "query_pre_attn_scalar", 1e-6, 1e12, 256));
  how.has_bias = how.has_output_bias = config_flag(config, "attention_bias", false);
  if (config_flag(config, "use_bidirectional_attention", false))
    config_refuse(config, config_field(config, "use_bidirectional_attention"), "attention that looks ahead");
  while (next_layer(net, x)) {
    bool is_local = config_layer_is(config, layer_of(net), "sliding_attention", (layer_of(net) + 1) % period);
    how.rope = is_local ? local : global;
    how.window = is_local ? window : 0;
    x = block(net, x, how);
  }
  // Inside its wrapper, transformers leaves the logits as they are.
  double cap = config_number(config, "final_logit_softcapping", 0, 1e6, 0);
  head(net, rms_norm(net, x, "norm"), net->model->wrapper.value ? 0 : cap);
}

// A wrapper's text_config leaves out whatever has these values.
static const Default defaults[] = {{"vocab_size", 262208},
                                   {"hidden_size", 2304},
                                   {"intermediate_size", 9216},
                                   {"num_hidden_layers", 26},
                                   {"num_attention_heads", 8},
                                   {"num_key_value_heads", 4},
                                   {"head_dim", 256},
                                   {"sliding_window", 4096},
                                   {"tie_word_embeddings", true},
                                   {"max_position_embeddings", 131072},
                                   {0}};

static const Spelling prefixes[] = {{"language_model.", ""},
                                    {"model.language_model.", "model."},
                                    {"vision_tower."},
                                    {"model.vision_tower."},
                                    {"multi_modal_projector."},
                                    {"model.multi_modal_projector."},
                                    {0}};

static const Spelling gguf_keys[] = {{"rope.freq_base_swa", "rope_local_base_freq"},
                                     {"attention.sliding_window_pattern", "sliding_window_pattern"},
                                     {"final_logit_softcapping", "final_logit_softcapping"},
                                     {0}};

static const GgufModule gguf_modules[] = {
    {"output_norm.", "norm.", .has_one_added = true},
    {"attn_norm.", "input_layernorm.", .has_one_added = true},
    {"attn_q_norm.", "self_attn.q_norm.", .has_one_added = true},
    {"attn_k_norm.", "self_attn.k_norm.", .has_one_added = true},
    {"post_attention_norm.", "post_attention_layernorm.", .has_one_added = true},
    {"ffn_norm.", "pre_feedforward_layernorm.", .has_one_added = true},
    {"post_ffw_norm.", "post_feedforward_layernorm.", .has_one_added = true},
    {0}};

static json_int_t integer(const json_t *config, const char *key) {
  return json_integer_value(json_object_get(config, key));
}

// GGUF keeps no scale for the scores. It is the head's size, except in the 27B, which has 62 layers. And a
// model in which no layer slides has no window.
static void describe_gguf(json_t *config) {
  json_int_t heads = integer(config, "num_attention_heads");
  bool is_27b = integer(config, "num_hidden_layers") == 62 && heads;
  json_object_set_new(
      config, "query_pre_attn_scalar",
      json_integer(is_27b ? integer(config, "hidden_size") / heads : integer(config, "head_dim")));
  if (!integer(config, "sliding_window"))
    json_object_set_new(config, "sliding_window_pattern", json_integer(1));
}

const Architecture architecture_gemma3 = {"gemma3_text",
                                          build,
                                          defaults,
                                          .wrapper_type = "gemma3",
                                          .prefixes = prefixes,
                                          .gguf = {"gemma3", false, gguf_keys, gguf_modules, describe_gguf}};
