// SmolLM3: Llama in which every fourth layer has no RoPE.
#include "models/decoder.h"

// In no_rope_layers, 1 means that the layer does have it.
static bool has_rope(const Net *net) {
  Field item = config_layer_item(net->config, "no_rope_layers", layer_of(net));
  bool has = (layer_of(net) + 1) % config_size(net->config, "no_rope_layer_interval", 4);
  config_check(net->config, field_bool(item, &has, net->config->error));
  return has;
}

static void build(Net *net) {
  Config *config = net->config;
  const Op *x = embedding(net);
  Rope rope = rope_of(net, (RopeKeys){.base = 2e6});
  bool has_bias = config_flag(config, "attention_bias", false),
       may_slide = config_flag(config, "use_sliding_window", false);
  uint32_t window = config_size(config, "sliding_window", 0);
  while (next_layer(net, x)) {
    Attending how = {has_rope(net) ? rope : (Rope){0}, .has_bias = has_bias, .has_output_bias = has_bias};
    if (config_layer_is(config, layer_of(net), "sliding_attention", may_slide && !how.rope.turns))
      how.window = window;
    x = llama_block(net, x, how, config_flag(config, "mlp_bias", false));
  }
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Default defaults[] = {{"num_key_value_heads", 4}, {"tie_word_embeddings", true}, {0}};

const Architecture architecture_smollm3 = {"smollm3", build, defaults,
                                           .gguf = {"smollm3", .interleaves_rope = true}};
