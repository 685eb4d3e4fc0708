// Granite 3, and the models of Granite 4 that have neither Mamba nor experts: Llama with a factor on the
// embedding, the scores, each branch and the logits.
#include "models/decoder.h"

#include <math.h>

typedef const Op *Mlp(const Net *net, const Op *x);

static double factor(const Net *net, const char *key) {
  return config_number(net->config, key, 1e-9, 1e9, 1);
}

static void build_with(Net *net, bool has_rope, Mlp *mlp) {
  const Op *x = graph_commit(net->graph, scaled(net, embedding(net), factor(net, "embedding_multiplier")));
  Attending how = {has_rope ? rope_of(net, (RopeKeys){0}) : (Rope){0},
                   .scoring.scale = factor(net, "attention_multiplier")};
  how.has_bias = how.has_output_bias = config_flag(net->config, "attention_bias", false);
  double share = factor(net, "residual_multiplier");
  while (next_layer(net, x)) {
    x = sum(net, x, scaled(net, self_attention(net, rms_norm(net, x, "input_layernorm"), how), share));
    x = sum(net, x, scaled(net, mlp(net, rms_norm(net, x, "post_attention_layernorm")), share));
  }
  head(net, scaled(net, rms_norm(net, x, "norm"), 1 / factor(net, "logits_scaling")), 0);
}

static const Op *plain_mlp(const Net *net, const Op *x) {
  return gated_mlp(net, x, activation_in(net, "hidden_act", silu),
                   config_flag(net->config, "mlp_bias", false));
}

static void build_3(Net *net) { build_with(net, true, plain_mlp); }

static const Op *shared_mlp(const Net *net, const Op *x) {
  return joined_mlp(net, x, "shared_mlp.input_linear", "shared_mlp.output_linear",
                    config_size(net->config, "shared_intermediate_size", 1024));
}

static void build_4(Net *net) {
  Config *config = net->config;
  if (config_number(config, "num_local_experts", 0, MAX_DIMENSION, 0))
    config_refuse(config, config_field(config, "num_local_experts"), "Granite's experts");
  for (uint32_t layer = 0; layer < net->model->layers; layer++) {
    Field type = config_layer_item(config, "layer_types", layer);
    if (!field_is_word(type, "attention") && !field_is_word(type, "full_attention"))
      config_refuse(config, type.value ? type : config_field(config, "layer_types"),
                    "Granite's Mamba layers");
  }
  build_with(net, field_is_word(config_field(config, "position_embedding_type"), "rope"), shared_mlp);
}

static const Default defaults_4[] = {{"num_local_experts", 8}, {0}};

static const Spelling gguf_keys[] = {
    {"attention.scale", "attention_multiplier"}, {"embedding_scale", "embedding_multiplier"},
    {"residual_scale", "residual_multiplier"},   {"logit_scale", "logits_scaling"},
    {"rope.scaling.finetuned", "has_rope"},      {"blk.0.attn_output.bias", "attention_bias"},
    {"blk.0.ffn_down.bias", "mlp_bias"},         {0}};

// GGUF has Granite 4 in the form of Granite 3, except that it lists the KV heads of each layer.
static void describe_gguf(json_t *config) {
  if (json_is_false(json_object_get(config, "has_rope")))
    json_object_set_new(config, "no_rope_layers", json_true());
  if (json_is_null(json_object_get(config, "attention_multiplier")))
    json_object_set_new(config, "attention_multiplier",
                        json_real(1 / sqrt(json_number_value(json_object_get(config, "head_dim")))));
  json_t *counts = json_object_get(config, "num_key_value_heads"), *first = json_array_get(counts, 0);
  for (size_t layer = 0; layer < json_array_size(counts); layer++)
    if (!json_equal(json_array_get(counts, layer), first)) return;
  if (first) json_object_set(config, "num_key_value_heads", first);
}

const Architecture architecture_granite = {"granite", build_3,
                                           .gguf = {"granite", true, gguf_keys, NULL, describe_gguf}};
const Architecture architecture_granite4 = {"granitemoehybrid", build_4, defaults_4};
