// Qwen2 and Qwen2.5: queries, keys and values have biases, whatever the config says.
#include "models/decoder.h"

static void build(Net *net) {
  const Op *x = embedding(net);
  Attending how = {rope_of(net, (RopeKeys){0}), .has_bias = true};
  config_field(net->config, "attention_bias");
  while (next_layer(net, x)) {
    how.window = optional_window(net);
    x = llama_block(net, x, how, false);
  }
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Default defaults[] = {{"num_key_value_heads", 32}, {"sliding_window", 4096}, {0}};

const Architecture architecture_qwen2 = {"qwen2", build, defaults, .gguf = {"qwen2"}};
