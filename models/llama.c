// Llama, and the models that share its layout: MiniCPM5, SmolLM2.
#include "models/decoder.h"

static void build(Net *net) {
  const Op *x = embedding(net);
  Attending how = {rope_of(net, (RopeKeys){0})};
  how.has_bias = how.has_output_bias = config_flag(net->config, "attention_bias", false);
  while (next_layer(net, x)) x = llama_block(net, x, how, config_flag(net->config, "mlp_bias", false));
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Spelling gguf_keys[] = {
    {"blk.0.attn_output.bias", "attention_bias"}, {"blk.0.ffn_down.bias", "mlp_bias"}, {0}};

const Architecture architecture_llama = {"llama", build, .gguf = {"llama", true, gguf_keys}};
