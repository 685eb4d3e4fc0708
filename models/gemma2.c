// Gemma 2: a window in every other layer, and soft caps on the scores and the logits.
#include "models/gemma.h"

#include <math.h>

const Op *gemma_block(const Net *net, const Op *x, Attending how) {
  const Op *h = self_attention(net, rms_norm(net, x, "input_layernorm"), how);
  x = sum(net, x, rms_norm(net, h, "post_attention_layernorm"));
  Nonlinearity *activation = activation_in(net, "hidden_activation", gelu_tanh);
  h = gated_mlp(net, rms_norm(net, x, "pre_feedforward_layernorm"), activation, false);
  return sum(net, x, rms_norm(net, h, "post_feedforward_layernorm"));
}

Attending gemma_attending(const Net *net) {
  Config *config = net->config;
  Attending how = {.scoring.scale =
                       1 / sqrt(config_number(config, "query_pre_attn_scalar", 1e-6, 1e12, 256))};
  how.has_bias = how.has_output_bias = config_flag(config, "attention_bias", false);
  how.scoring.sees_whole_block = config_flag(config, "use_bidirectional_attention", false);
  if (how.scoring.sees_whole_block && !net->model->embedder)
    config_refuse(config, config_field(config, "use_bidirectional_attention"),
                  "attention that looks ahead in a model that generates text");
  return how;
}

static void build(Net *net) {
  Config *config = net->config;
  net->gain_offset = 1;
  const Op *x = graph_commit(net->graph, scaled(net, embedding(net), sqrt(net->model->hidden_size)));
  Attending how = gemma_attending(net);
  how.rope = rope_of(net, (RopeKeys){0});
  how.scoring.cap = config_number(config, "attn_logit_softcapping", 0, 1e6, 0);
  uint32_t window = config_size(config, "sliding_window", 0);
  while (next_layer(net, x)) {
    how.window =
        config_layer_is(config, layer_of(net), "sliding_attention", layer_of(net) % 2 == 0) ? window : 0;
    x = gemma_block(net, x, how);
  }
  head(net, rms_norm(net, x, "norm"), config_number(config, "final_logit_softcapping", 0, 1e6, 0));
}

static const Default defaults[] = {{"num_key_value_heads", 4},
                                   {"head_dim", 256},
                                   {"sliding_window", 4096},
                                   {"attn_logit_softcapping", 50},
                                   {"final_logit_softcapping", 30},
                                   {"tie_word_embeddings", true},
                                   {0}};

static const Spelling gguf_keys[] = {{"attn_logit_softcapping", "attn_logit_softcapping"},
                                     {"final_logit_softcapping", "final_logit_softcapping"},
                                     {0}};

const GgufModule GEMMA_GGUF_MODULES[] = {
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

void gemma_describe_scale(json_t *config, json_int_t layers_of_27b) {
  json_int_t heads = integer(config, "num_attention_heads");
  bool is_27b = integer(config, "num_hidden_layers") == layers_of_27b && heads;
  json_object_set_new(
      config, "query_pre_attn_scalar",
      json_integer(is_27b ? integer(config, "hidden_size") / heads : integer(config, "head_dim")));
}

// The first files lack the window and the caps, which llama.cpp then takes to be the usual ones.
static void describe_gguf(json_t *config) {
  gemma_describe_scale(config, 46);
  for (const Default *usual = defaults; usual->key; usual++)
    if (json_is_null(json_object_get(config, usual->key))) json_object_del(config, usual->key);
}

const Architecture architecture_gemma2 = {
    "gemma2", build, defaults, .gguf = {"gemma2", false, gguf_keys, GEMMA_GGUF_MODULES, describe_gguf}};
