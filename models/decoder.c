#include "models/decoder.h"

const Op *llama_mlp(const Net *net, const Op *x, bool has_bias) {
  Nonlinearity *activation = activation_in(net, "hidden_act", silu);
  return sum(net, x, gated_mlp(net, rms_norm(net, x, "post_attention_layernorm"), activation, has_bias));
}

const Op *llama_block(const Net *net, const Op *x, Attending how, bool has_mlp_bias) {
  return llama_mlp(net, sum(net, x, self_attention(net, rms_norm(net, x, "input_layernorm"), how)),
                   has_mlp_bias);
}

const Op *joined_mlp(const Net *net, const Op *x, const char *gate_up, const char *down, uint32_t width) {
  label(net, "gate_up");
  const Op *both = linear(net, x, gate_up, 2 * width, false);
  const Op *gate = activation_in(net, "hidden_act", silu)(net, slice(net, both, 0, width));
  const Op *h = times(net, gate, slice(net, both, width, width));
  label(net, "down");
  return linear(net, h, down, x->width, false);
}
