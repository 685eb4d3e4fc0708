// Qwen3.5: most layers mix tokens with the gated delta rule, and the rest with Qwen3's attention behind a
// gate.
#include "models/qwen3_5.h"

#include "models/attention.h"

#include <math.h>

enum { MOST_TAPS = 32, MOST_HEADS = 256, LARGEST_HEAD = 256 };

// Set for a GGUF file, whose value heads are tiled, and which has -exp(A_log) in place of A_log.
#define IS_CONVERTED "has_gguf_linear_attention"

static const Op *applied(const Net *net, OpKind kind, const Op *x) {
  return graph_pointwise(net->graph, kind, x, NULL);
}

static uint32_t size_up_to(Config *config, const char *key, uint32_t most, uint32_t fallback) {
  uint32_t size = config_size(config, key, fallback);
  if (size <= most) return size;
  config_refuse(config, config_field(config, key), arena_format(config->arena, "more than %u", most));
  return fallback;
}

static RecurrenceShape read_shape(Config *config) {
  RecurrenceShape shape;
  shape.key_heads = size_up_to(config, "linear_num_key_heads", MOST_HEADS, 16);
  shape.key_size = size_up_to(config, "linear_key_head_dim", LARGEST_HEAD, 128);
  shape.value_heads = size_up_to(config, "linear_num_value_heads", MOST_HEADS, 32);
  shape.value_size = size_up_to(config, "linear_value_head_dim", LARGEST_HEAD, 128);
  shape.is_tiled = config_flag(config, IS_CONVERTED, false);
  if (shape.value_heads % shape.key_heads)
    config_refuse(config, config_field(config, "linear_num_key_heads"),
                  "key heads that do not divide the value heads");
  if (shape.key_size % 4)
    config_refuse(config, config_field(config, "linear_key_head_dim"), "a size that 4 does not divide");
  shape.key_size = (shape.key_size + 3) / 4 * 4; // the graph is finished even after a refusal
  return shape;
}

static const Op *decay_of(const Net *net, const Op *x, RecurrenceShape shape) {
  uint32_t heads = shape.value_heads;
  const Op *slope = shape.is_tiled
                        ? tensor(net, "linear_attn.A", 1, heads)
                        : scaled(net, applied(net, OP_EXP, tensor(net, "linear_attn.A_log", 1, heads)), -1);
  x = sum(net, linear(net, x, "linear_attn.in_proj_a", heads, false),
          tensor(net, "linear_attn.dt_bias", 1, heads));
  return applied(net, OP_EXP, times(net, applied(net, OP_SOFTPLUS, x), slope));
}

static const Op *gated_delta_net(const Net *net, const Op *x, RecurrenceShape shape) {
  uint32_t values = shape.value_heads * shape.value_size,
           channels = 2 * shape.key_heads * shape.key_size + values;
  uint32_t taps = (uint32_t)config_number(net->config, "linear_conv_kernel_dim", 2, MOST_TAPS, 4);
  label(net, "delta_in");
  const Op *qkv = linear(net, x, "linear_attn.in_proj_qkv", channels, false);
  qkv = graph_convolution(net->graph, qkv, tensor(net, "linear_attn.conv1d.weight", channels, taps));
  qkv = activation_in(net, "hidden_act", silu)(net, qkv);
  const Op *rate =
      applied(net, OP_SIGMOID, linear(net, x, "linear_attn.in_proj_b", shape.value_heads, false));
  const Op *gate = silu(net, linear(net, x, "linear_attn.in_proj_z", values, false));
  const Op *h = graph_recurrence(net->graph, qkv, decay_of(net, x, shape), rate, shape);

  // Queries are also divided by the root of their size. Under a norm, that comes to a larger epsilon. This
  // norm alone adds nothing to its weights.
  h = graph_normalize(net->graph, h, shape.value_size, net->model->norm_epsilon * shape.key_size);
  h = times(net, h, tensor(net, "linear_attn.norm.weight", 1, shape.value_size));
  label(net, "output");
  return linear(net, times(net, h, gate), "linear_attn.out_proj", x->width, false);
}

// Each head's rows of q_proj are its query, and then its gate.
static const Op *gated_attention(const Net *net, const Op *x, Attending how) {
  uint32_t size = net->model->head_dim, width = net->model->heads * size;
  const Op *cache = project_to_cache(net, x, kv_state(net, how), how);
  const Op *both = linear(net, x, "self_attn.q_proj", 2 * width, how.has_bias);
  const Op *q = graph_slice(net->graph, both, width, (View){0, size, 2 * size});
  const Op *gate =
      applied(net, OP_SIGMOID, graph_slice(net->graph, both, width, (View){size, size, 2 * size}));
  const Op *h = graph_attention(net->graph, position_heads(net, q, how.q_norm, how.rope), cache,
                                (AttentionScores){.scale = 1 / sqrt(size)});
  label(net, "output");
  return linear(net, times(net, h, gate), "self_attn.o_proj", x->width, how.has_bias);
}

void qwen3_5_build(Net *net, const Op *(*mlp)(const Net *net, const Op *x)) {
  Config *config = net->config;
  net->gain_offset = 1;
  const Op *x = embedding(net);
  Attending how = {rope_of(net, (RopeKeys){.may_be_partial = true}), .q_norm = "self_attn.q_norm",
                   .k_norm = "self_attn.k_norm", .has_bias = config_flag(config, "attention_bias", false)};
  RecurrenceShape shape = read_shape(config);
  uint32_t period = config_size(config, "full_attention_interval", 4);
  if (!config_flag(config, "attn_output_gate", true))
    config_refuse(config, config_field(config, "attn_output_gate"), "attention without its gate");
  while (next_layer(net, x)) {
    const Op *h = rms_norm(net, x, "input_layernorm");
    bool is_linear = config_layer_is(config, layer_of(net), "linear_attention", (layer_of(net) + 1) % period);
    x = sum(net, x, is_linear ? gated_delta_net(net, h, shape) : gated_attention(net, h, how));
    x = sum(net, x, mlp(net, rms_norm(net, x, "post_attention_layernorm")));
  }
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Op *dense_mlp(const Net *net, const Op *x) {
  return gated_mlp(net, x, activation_in(net, "hidden_act", silu), false);
}

static void build(Net *net) { qwen3_5_build(net, dense_mlp); }

static const Default defaults[] = {{"vocab_size", 248320},
                                   {"hidden_size", 4096},
                                   {"intermediate_size", 12288},
                                   {"num_hidden_layers", 32},
                                   {"num_attention_heads", 16},
                                   {"num_key_value_heads", 4},
                                   {"head_dim", 256},
                                   {"partial_rotary_factor", 0.25},
                                   {"max_position_embeddings", 32768},
                                   {0}};

const Spelling QWEN3_5_PREFIXES[] = {{"model.language_model.", "model."},
                                     {"language_model.", ""},
                                     {"model.visual."},
                                     {"visual."},
                                     {"mtp."},
                                     {0}};

const Spelling QWEN3_5_GGUF_KEYS[] = {
    {"ssm.conv_kernel", "linear_conv_kernel_dim"},
    {"ssm.state_size", "linear_key_head_dim"},
    {"ssm.group_count", "linear_num_key_heads"},
    {"ssm.time_step_rank", "linear_num_value_heads"},
    {"ssm.inner_size", "linear_value_head_dim"},
    {"full_attention_interval", "full_attention_interval"},
    {"attention.recurrent_layers", "layer_types"},
    {"nextn_predict_layers", "mtp_num_hidden_layers"},
    {"rope.dimension_count", "partial_rotary_factor"},
    {"expert_count", "num_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_feed_forward_length", "moe_intermediate_size"},
    {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"},
    {0}};

const GgufModule QWEN3_5_GGUF_MODULES[] = {
    {"output_norm.", "norm.", .has_one_added = true},
    {"attn_norm.", "input_layernorm.", .has_one_added = true},
    {"attn_q_norm.", "self_attn.q_norm.", .has_one_added = true},
    {"attn_k_norm.", "self_attn.k_norm.", .has_one_added = true},
    {"post_attention_norm.", "post_attention_layernorm.", .has_one_added = true},
    {"attn_qkv.", "linear_attn.in_proj_qkv."},
    {"attn_gate.", "linear_attn.in_proj_z."},
    {"ssm_alpha.", "linear_attn.in_proj_a."},
    {"ssm_beta.", "linear_attn.in_proj_b."},
    {"ssm_a", "linear_attn.A"},
    {"ssm_dt.", "linear_attn.dt_"},
    {"ssm_conv1d.", "linear_attn.conv1d."},
    {"ssm_norm.", "linear_attn.norm."},
    {"ssm_out.", "linear_attn.out_proj."},
    {"ffn_gate_inp_shexp.", "mlp.shared_expert_gate."},
    {"ffn_gate_shexp.", "mlp.shared_expert.gate_proj."},
    {"ffn_up_shexp.", "mlp.shared_expert.up_proj."},
    {"ffn_down_shexp.", "mlp.shared_expert.down_proj."},
    {0}};

static json_int_t count_in(const json_t *config, const char *key) {
  json_int_t count = json_integer_value(json_object_get(config, key));
  return count > 0 ? count : 0;
}

// GGUF states the size of all value heads together, and counts the layers that draft among the model's.
void qwen3_5_describe_gguf(json_t *config) {
  json_int_t heads = count_in(config, "linear_num_value_heads");
  if (heads)
    json_object_set_new(config, "linear_value_head_dim",
                        json_integer(count_in(config, "linear_value_head_dim") / heads));
  json_object_set_new(
      config, "num_hidden_layers",
      json_integer(count_in(config, "num_hidden_layers") - count_in(config, "mtp_num_hidden_layers")));
  json_t *types = json_object_get(config, "layer_types");
  for (size_t i = 0; i < json_array_size(types); i++)
    if (json_is_boolean(json_array_get(types, i)))
      json_array_set_new(
          types, i,
          json_string(json_is_true(json_array_get(types, i)) ? "linear_attention" : "full_attention"));
  json_object_set_new(config, IS_CONVERTED, json_true());
}

const Architecture architecture_qwen3_5 = {"qwen3_5_text",
                                           build,
                                           defaults,
                                           .wrapper_type = "qwen3_5",
                                           .prefixes = QWEN3_5_PREFIXES,
                                           .gguf = {"qwen35", false, QWEN3_5_GGUF_KEYS, QWEN3_5_GGUF_MODULES,
                                                    qwen3_5_describe_gguf, .reorders_heads = true}};
