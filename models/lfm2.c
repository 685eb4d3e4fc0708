// LFM2, LFM2.5 and LFM2-MoE: most layers mix tokens with a short, gated convolution, and the rest attend.
#include "models/attention.h"
#include "models/experts.h"
#include "models/models.h"

enum { MOST_TAPS = 32 };

static const Op *short_convolution(const Net *net, const Op *x) {
  uint32_t width = x->width, taps = (uint32_t)config_number(net->config, "conv_L_cache", 2, MOST_TAPS, 3);
  bool has_bias = config_flag(net->config, "conv_bias", false);
  label(net, "conv_in");
  const Op *parts = linear(net, x, "conv.in_proj", 3 * width, has_bias);
  const Op *gated = times(net, slice(net, parts, 0, width), slice(net, parts, 2 * width, width));
  const Op *mixed = graph_convolution(net->graph, gated, tensor(net, "conv.conv.weight", width, taps));
  if (has_bias) mixed = sum(net, mixed, tensor(net, "conv.conv.bias", 1, width));
  label(net, "output");
  return linear(net, times(net, slice(net, parts, width, width), mixed), "conv.out_proj", width, has_bias);
}

// The config's size is usually not the real one.
static uint32_t mlp_width(const Net *net) {
  Config *config = net->config;
  uint32_t width = net->model->intermediate_size, multiple = config_size(config, "block_multiple_of", 256);
  double factor = config_number(config, "block_ffn_dim_multiplier", 0.01, 100, 0);
  if (!config_flag(config, "block_auto_adjust_ff_dim", true)) return width;
  width = 2 * width / 3;
  if (factor) width = ((uint32_t)(factor * width) + multiple - 1) / multiple * multiple;
  return width ? width : 1;
}

static const Op *mlp(const Net *net, const Op *x, uint32_t width) {
  label(net, "gate_up");
  const Op *gate = linear(net, x, "feed_forward.w1", width, false),
           *up = linear(net, x, "feed_forward.w3", width, false);
  const Op *h = times(net, silu(net, gate), up);
  label(net, "down");
  return linear(net, h, "feed_forward.w2", x->width, false);
}

static const Op *dense_mlp(const Net *net, const Op *x) { return mlp(net, x, mlp_width(net)); }

// The bias has a say in which experts are chosen, but not in their weights.
static const Op *sparse_mlp(const Net *net, const Op *x) {
  Config *config = net->config;
  Experts experts = experts_in(net, "feed_forward.experts", "moe_intermediate_size");
  experts.routing.is_sigmoid = true;
  experts.routing.normalizes = config_flag(config, "norm_topk_prob", true);
  double factor = config_number(config, "routed_scaling_factor", 1e-6, 1e6, 1);
  bool has_bias = config_flag(config, "use_expert_bias", true);
  if (layer_of(net) < config_number(config, "num_dense_layers", 0, INT32_MAX, 0))
    return mlp(net, x, net->model->intermediate_size);
  const Op *scores = router(net, x, "feed_forward.gate", experts), *keys = scores;
  if (has_bias)
    keys = sum(net, graph_pointwise(net->graph, OP_SIGMOID, scores, NULL),
               tensor(net, "feed_forward.expert_bias", 1, scores->width));
  const Op *route = graph_route(net->graph, scores, keys, experts.routing);
  return scaled(net, graph_mix(net->graph, gated_experts(net, x, route, experts), route), factor);
}

// Older configs list the layers that attend.
static bool convolves(const Net *net) {
  Field listed = config_field(net->config, "full_attn_idxs"), item;
  bool is_left_out = field_is_set(listed);
  for (size_t i = 0; (item = field_item(listed, i)).value; i++)
    is_left_out &= !field_equals(item, layer_of(net));
  return config_layer_is(net->config, layer_of(net), "conv", is_left_out);
}

static void build_with(Net *net, const Op *(*feed_forward)(const Net *net, const Op *x)) {
  const Op *x = embedding(net);
  Attending how = {rope_of(net, (RopeKeys){.base = 1e6}), .q_norm = "self_attn.q_layernorm",
                   .k_norm = "self_attn.k_layernorm", .output = "self_attn.out_proj"};
  while (next_layer(net, x)) {
    const Op *h = rms_norm(net, x, "operator_norm");
    x = sum(net, x, convolves(net) ? short_convolution(net, h) : self_attention(net, h, how));
    x = sum(net, x, feed_forward(net, rms_norm(net, x, "ffn_norm")));
  }
  head(net, rms_norm(net, x, "embedding_norm"), 0); // despite its name, the last norm
}

static void build(Net *net) { build_with(net, dense_mlp); }

static void build_moe(Net *net) { build_with(net, sparse_mlp); }

static const Default defaults[] = {{"num_key_value_heads", 8},      {"intermediate_size", 12288},
                                   {"rms_norm_eps", 1e-5},          {"tie_word_embeddings", true},
                                   {"block_ffn_dim_multiplier", 1}, {0}};

static const Default moe_defaults[] = {
    {"num_key_value_heads", 8},    {"intermediate_size", 7168},     {"rms_norm_eps", 1e-5},
    {"tie_word_embeddings", true}, {"num_dense_layers", 2},         {"num_experts", 32},
    {"num_experts_per_tok", 4},    {"moe_intermediate_size", 1792}, {0}};

static const Spelling keys[] = {{"norm_eps", "rms_norm_eps"},
                                {"tie_embedding", "tie_word_embeddings"},
                                {"block_ff_dim", "intermediate_size"},
                                {0}};

static const Spelling gguf_keys[] = {{"shortconv.l_cache", "conv_L_cache"}, {0}};

static const Spelling moe_gguf_keys[] = {{"shortconv.l_cache", "conv_L_cache"},
                                         {"leading_dense_block_count", "num_dense_layers"},
                                         {"expert_count", "num_experts"},
                                         {"expert_used_count", "num_experts_per_tok"},
                                         {"expert_feed_forward_length", "moe_intermediate_size"},
                                         {"expert_weights_scale", "routed_scaling_factor"},
                                         {0}};

static const GgufModule gguf_modules[] = {{"token_embd_norm.", "embedding_norm."},
                                          {"attn_norm.", "operator_norm."},
                                          {"attn_q_norm.", "self_attn.q_layernorm."},
                                          {"attn_k_norm.", "self_attn.k_layernorm."},
                                          {"attn_output.", "self_attn.out_proj."},
                                          {"shortconv.in_proj.", "conv.in_proj."},
                                          {"shortconv.conv.", "conv.conv."},
                                          {"shortconv.out_proj.", "conv.out_proj."},
                                          {"ffn_norm.", "ffn_norm."},
                                          {"ffn_gate.", "feed_forward.w1."},
                                          {"ffn_up.", "feed_forward.w3."},
                                          {"ffn_down.", "feed_forward.w2."},
                                          {"ffn_gate_inp.", "feed_forward.gate."},
                                          {"exp_probs_b.", "feed_forward.expert_"},
                                          {"ffn_gate_exps.", "feed_forward.experts.gate_proj."},
                                          {"ffn_up_exps.", "feed_forward.experts.up_proj."},
                                          {"ffn_gate_up_exps.weight", "feed_forward.experts.gate_up_proj"},
                                          {"ffn_down_exps.", "feed_forward.experts.down_proj."},
                                          {0}};

// GGUF has the MLP's real size, and a count of KV heads for each layer, in which 0 marks a convolution.
static void describe_gguf(json_t *config) {
  json_t *counts = json_incref(json_object_get(config, "num_key_value_heads")), *attending = json_array(),
         *count;
  size_t layer;
  json_array_foreach (counts, layer, count) {
    if (!json_integer_value(count)) continue;
    json_array_append_new(attending, json_integer((json_int_t)layer));
    json_object_set(config, "num_key_value_heads", count);
  }
  json_object_set_new(config, "block_auto_adjust_ff_dim", json_false());
  if (json_is_array(counts)) json_object_set(config, "full_attn_idxs", attending);
  json_decref(attending);
  json_decref(counts);
}

const Architecture architecture_lfm2 = {"lfm2", build, defaults, keys,
                                        .gguf = {"lfm2", false, gguf_keys, gguf_modules, describe_gguf}};

const Architecture architecture_lfm2_moe = {
    "lfm2_moe", build_moe, moe_defaults, keys,
    .gguf = {"lfm2moe", false, moe_gguf_keys, gguf_modules, describe_gguf}};
