// gpt-oss: experts with a clamped SwiGLU, biases everywhere, a window in every other layer, and a sink for
// each head.
#include "models/attention.h"
#include "models/experts.h"
#include "models/models.h"

static const Op *at_least(const Net *net, const Op *x, double least) {
  return graph_pointwise(net->graph, OP_MAXIMUM, x, graph_number(net->graph, least));
}

static const Op *at_most(const Net *net, const Op *x, double most) {
  return scaled(net, at_least(net, scaled(net, x, -1), -most), -1);
}

static double limit_of(const Net *net) { return config_number(net->config, "swiglu_limit", 1e-6, 1e12, 7); }

static const Op *clamped_gate(const Net *net, const Op *x) {
  double slope = config_number(net->config, "swiglu_alpha", 1e-6, 1e6, 1.702);
  x = at_most(net, x, limit_of(net));
  return times(net, x, graph_pointwise(net->graph, OP_SIGMOID, scaled(net, x, slope), NULL));
}

static const Op *clamped_up(const Net *net, const Op *x) {
  return sum(net, at_most(net, at_least(net, x, -limit_of(net)), limit_of(net)), graph_number(net->graph, 1));
}

// transformers would take a YaRN of its own for a config that has none.
static Rope stated_rope(const Net *net) {
  Field newer = field_get(net->model->file, "rope_parameters");
  if (net->model->file.value && !field_is_set(newer) &&
      !field_is_set(field_get(net->model->file, "rope_scaling")))
    config_check(net->config, field_fail(newer, net->config->error, "is missing"));
  return rope_of(net, (RopeKeys){.base = 150000});
}

static void build(Net *net) {
  Config *config = net->config;
  const Op *x = embedding(net);
  Attending how = {stated_rope(net), .sinks = "self_attn.sinks"};
  how.has_bias = how.has_output_bias = config_flag(config, "attention_bias", true);
  uint32_t window = config_size(config, "sliding_window", 0);
  Experts experts = experts_in(net, "mlp.experts", "intermediate_size");
  experts.activation = clamped_gate;
  experts.up_activation = clamped_up;
  experts.has_bias = true;
  while (next_layer(net, x)) {
    how.window =
        config_layer_is(config, layer_of(net), "sliding_attention", layer_of(net) % 2 == 0) ? window : 0;
    x = sum(net, x, self_attention(net, rms_norm(net, x, "input_layernorm"), how));
    x = sum(net, x, mixture(net, rms_norm(net, x, "post_attention_layernorm"), "mlp.router", experts));
  }
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Default defaults[] = {{"num_key_value_heads", 8},
                                   {"head_dim", 64},
                                   {"sliding_window", 128},
                                   {"rms_norm_eps", 1e-5},
                                   {"num_experts", 128},
                                   {"num_experts_per_tok", 4},
                                   {0}};

static const Spelling keys[] = {{"num_local_experts", "num_experts"}, {0}};

static const Spelling gguf_keys[] = {
    {"expert_count", "num_experts"}, {"expert_used_count", "num_experts_per_tok"}, {0}};

static const GgufModule gguf_modules[] = {{"post_attention_norm.", "post_attention_layernorm."},
                                          {"attn_sinks.weight", "self_attn.sinks"},
                                          {"ffn_gate_inp.", "mlp.router."},
                                          {0}};

// Older files do not say so.
static void describe_gguf(json_t *config) {
  json_object_set_new(config, "rope_scaling", json_pack("{sb}", "truncate", false));
}

const Architecture architecture_gpt_oss = {"gpt_oss",
                                           build,
                                           defaults,
                                           keys,
                                           .gguf = {"gpt-oss", false, gguf_keys, gguf_modules, describe_gguf},
                                           .has_alternating_experts = true};
