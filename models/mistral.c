// Mistral: Llama with a sliding window. GGUF calls it llama.
#include "models/decoder.h"

static void build(Net *net) {
  const Op *x = embedding(net);
  Attending how = {rope_of(net, (RopeKeys){0})};
  // MLC has its own key, in which -1 is no window. It may narrow the model's, so config.json comes first.
  const char *key = net->model->file.value ? "sliding_window" : "sliding_window_size";
  uint32_t window = field_equals(config_field(net->config, key), -1) ? 0 : config_size(net->config, key, 0);
  while (next_layer(net, x)) {
    how.window = config_layer_is(net->config, layer_of(net), "sliding_attention", true) ? window : 0;
    x = llama_block(net, x, how, false);
  }
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Default defaults[] = {{"num_key_value_heads", 8}, {"sliding_window", 4096}, {0}};

const Architecture architecture_mistral = {"mistral", build, defaults, .gguf.interleaves_rope = true};
