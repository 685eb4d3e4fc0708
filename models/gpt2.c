// GPT-2: learned positions, LayerNorm, an MLP with no gate, and a bias on everything but the head.
#include "models/attention.h"
#include "models/models.h"

#include <math.h>

static const Op *attention(const Net *net, const Op *x) {
  uint32_t width = x->width;
  Attending how = {.has_output_bias = true, .output = "attn.c_proj"};
  how.scoring.scale =
      config_flag(net->config, "scale_attn_weights", true) ? 1 / sqrt(net->model->head_dim) : 1;
  if (config_flag(net->config, "scale_attn_by_inverse_layer_idx", false))
    how.scoring.scale /= layer_of(net) + 1;
  pass_over(net, "attn.bias"); // old checkpoints saved the causal mask
  pass_over(net, "attn.masked_bias");
  label(net, "qkv");
  const Op *qkv = linear(net, x, "attn.c_attn", 3 * width, true);
  const Op *cache = graph_cache(net->graph, kv_state(net, how), slice(net, qkv, width, width),
                                slice(net, qkv, 2 * width, width));
  return attend(net, slice(net, qkv, 0, width), cache, how);
}

static const Op *mlp(const Net *net, const Op *x) {
  label(net, "up");
  const Op *h = linear(net, x, "mlp.c_fc", net->model->intermediate_size, true);
  h = activation_in(net, "activation_function", gelu_tanh)(net, h);
  label(net, "down");
  return linear(net, h, "mlp.c_proj", x->width, true);
}

static void build(Net *net) {
  const ModelConfig *model = net->model;
  if (model->kv_heads * model->head_dim != model->hidden_size || model->heads != model->kv_heads) {
    config_refuse(net->config, config_field(net->config, "num_attention_heads"),
                  "a gpt2 whose heads do not add up to its width");
    return;
  }
  if (config_flag(net->config, "add_cross_attention", false))
    config_refuse(net->config, config_field(net->config, "add_cross_attention"), "cross-attention");
  const Op *x = embedding(net);
  x = sum(net, x, position_embedding(net, "wpe", model->trained_context ? model->trained_context : 1024, 0));
  while (next_layer(net, x)) {
    x = sum(net, x, attention(net, layer_norm(net, x, "ln_1", true)));
    x = sum(net, x, mlp(net, layer_norm(net, x, "ln_2", true)));
  }
  head(net, layer_norm(net, x, "ln_f", true), 0);
}

static const Default defaults[] = {{"vocab_size", 50257},
                                   {"max_position_embeddings", 1024},
                                   {"rms_norm_eps", 1e-5},
                                   {"tie_word_embeddings", true},
                                   {0}};

static const Spelling keys[] = {{"n_layer", "num_hidden_layers"},
                                {"n_embd", "hidden_size"},
                                {"n_inner", "intermediate_size"},
                                {"n_head", "num_attention_heads"},
                                {"n_positions", "max_position_embeddings"},
                                {"layer_norm_epsilon", "rms_norm_eps"},
                                {0}};

static const Spelling prefixes[] = {
    {"transformer.", ""}, {"wte.", "model.embed_tokens."}, {"h.", "model.layers."}, {0}};

static const char *const transposed[] = {".c_attn.weight", ".c_proj.weight", ".c_fc.weight", NULL};

static const Spelling gguf_keys[] = {{"attention.layer_norm_epsilon", "rms_norm_eps"}, {0}};

static const GgufModule gguf_modules[] = {
    {"position_embd.", "wpe."},    {"output_norm.", "ln_f."},        {"attn_norm.", "ln_1."},
    {"attn_qkv.", "attn.c_attn."}, {"attn_output.", "attn.c_proj."}, {"ffn_norm.", "ln_2."},
    {"ffn_up.", "mlp.c_fc."},      {"ffn_down.", "mlp.c_proj."},     {0}};

const Architecture architecture_gpt2 = {"gpt2",
                                        build,
                                        defaults,
                                        keys,
                                        .prefixes = prefixes,
                                        .gguf = {"gpt2", false, gguf_keys, gguf_modules},
                                        .transposed = transposed,
                                        .mlp_ratio = 4};
