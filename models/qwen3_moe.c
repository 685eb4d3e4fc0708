// Qwen3's mixtures of experts: Qwen3, with experts in place of some or all of its MLPs.
#include "models/attention.h"
#include "models/experts.h"
#include "models/models.h"

static bool has_experts(const Net *net) {
  Field dense = config_field(net->config, "mlp_only_layers"), item;
  bool is_listed = false;
  for (size_t i = 0; (item = field_item(dense, i)).value; i++) is_listed |= field_equals(item, layer_of(net));
  return (layer_of(net) + 1) % config_size(net->config, "decoder_sparse_step", 1) == 0 && !is_listed;
}

static void build(Net *net) {
  Config *config = net->config;
  const Op *x = embedding(net);
  Attending how = {rope_of(net, (RopeKeys){0}), .q_norm = "self_attn.q_norm", .k_norm = "self_attn.k_norm"};
  how.has_bias = how.has_output_bias = config_flag(config, "attention_bias", false);
  config_field(config, "sliding_window");
  if (config_flag(config, "use_sliding_window", false)) how.window = config_size(config, "sliding_window", 0);
  Experts experts = experts_in(net, "mlp.experts", "moe_intermediate_size");
  experts.routing.normalizes = config_flag(config, "norm_topk_prob", false);
  experts.activation = activation_in(net, "hidden_act", silu);
  while (next_layer(net, x)) {
    x = sum(net, x, self_attention(net, rms_norm(net, x, "input_layernorm"), how));
    const Op *h = rms_norm(net, x, "post_attention_layernorm");
    x = sum(net, x,
            has_experts(net) ? mixture(net, h, "mlp.gate", experts)
                             : gated_mlp(net, h, experts.activation, false));
  }
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Default defaults[] = {{"num_key_value_heads", 4},
                                   {"intermediate_size", 6144},
                                   {"sliding_window", 4096},
                                   {"num_experts", 128},
                                   {"num_experts_per_tok", 8},
                                   {"moe_intermediate_size", 768},
                                   {0}};

static const Spelling keys[] = {{"num_local_experts", "num_experts"}, {0}};

static const Spelling gguf_keys[] = {{"expert_count", "num_experts"},
                                     {"expert_used_count", "num_experts_per_tok"},
                                     {"expert_feed_forward_length", "moe_intermediate_size"},
                                     {0}};

// As llama.cpp assumes, and as the published models have it.
static void describe_gguf(json_t *config) { json_object_set_new(config, "norm_topk_prob", json_true()); }

const Architecture architecture_qwen3_moe = {"qwen3_moe", build, defaults, keys,
                                             .gguf = {"qwen3moe", false, gguf_keys, NULL, describe_gguf}};
