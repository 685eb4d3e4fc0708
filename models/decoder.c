#include "models/decoder.h"

const Op *llama_mlp(const Net *net, const Op *x, bool has_bias) {
  Nonlinearity *activation = activation_in(net, "hidden_act", silu);
  return sum(net, x, gated_mlp(net, rms_norm(net, x, "post_attention_layernorm"), activation, has_bias));
}

const Op *llama_block(const Net *net, const Op *x, Attending how, bool has_mlp_bias) {
  return llama_mlp(net, sum(net, x, self_attention(net, rms_norm(net, x, "input_layernorm"), how)),
                   has_mlp_bias);
}
