#include "models/attention.h"

#include <math.h>

const Op *position_heads(const Net *net, const Op *heads, const char *norm, Rope rope) {
  if (norm) heads = head_norm(net, heads, norm, net->model->head_dim);
  return rope.turns ? graph_rotate(net->graph, heads, rope.turns, rope.rotary) : heads;
}

const State *kv_state(const Net *net, Attending how) {
  return graph_kv_state(net->graph, net->model->kv_heads, net->model->head_dim, how.window);
}

const Op *project_to_cache(const Net *net, const Op *x, const State *state, Attending how) {
  uint32_t width = state->heads * state->head_size;
  label(net, "qkv");
  const Op *k =
      position_heads(net, linear(net, x, "self_attn.k_proj", width, how.has_bias), how.k_norm, how.rope);
  return graph_cache(net->graph, state, k, linear(net, x, "self_attn.v_proj", width, how.has_bias));
}

const Op *attend(const Net *net, const Op *q, const Op *cache, Attending how) {
  if (!how.scoring.scale) how.scoring.scale = 1 / sqrt(cache->state->head_size);
  const Op *attended = graph_attention(net->graph, q, cache, how.scoring);
  if (how.sinks)
    attended = graph_with_sinks(net->graph, attended, tensor(net, how.sinks, 1, net->model->heads));
  label(net, "output");
  return linear(net, attended, how.output ? how.output : "self_attn.o_proj", net->model->hidden_size,
                how.has_output_bias);
}

const Op *self_attention(const Net *net, const Op *x, Attending how) {
  const Op *cache = project_to_cache(net, x, kv_state(net, how), how);
  const Op *q = linear(net, x, "self_attn.q_proj", net->model->heads * net->model->head_dim, how.has_bias);
  return attend(net, position_heads(net, q, how.q_norm, how.rope), cache, how);
}

uint32_t optional_window(const Net *net) {
  Config *config = net->config;
  double first = config_number(config, "max_window_layers", 0, INT32_MAX, 28);
  bool is_on = config_flag(config, "use_sliding_window", false);
  bool slides = config_layer_is(config, layer_of(net), "sliding_attention", layer_of(net) >= first);
  config_field(config, "sliding_window");
  return is_on && slides ? config_size(config, "sliding_window", 0) : 0;
}
