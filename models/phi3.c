// Phi-3, Phi-3.5 and Phi-4: Llama whose products of one input are stored as one matrix.
#include "models/decoder.h"

static const Op *attention(const Net *net, const Op *x, Attending how) {
  uint32_t q = net->model->heads * net->model->head_dim, kv = net->model->kv_heads * net->model->head_dim;
  label(net, "qkv");
  const Op *qkv = linear(net, x, "self_attn.qkv_proj", q + 2 * kv, false);
  const Op *keys = position_heads(net, slice(net, qkv, q, kv), NULL, how.rope);
  const Op *cache = graph_cache(net->graph, kv_state(net, how), keys, slice(net, qkv, q + kv, kv));
  return attend(net, position_heads(net, slice(net, qkv, 0, q), NULL, how.rope), cache, how);
}

static void build(Net *net) {
  const Op *x = embedding(net);
  Attending how = {rope_of(net, (RopeKeys){.may_be_partial = true, .has_only_longrope = true}),
                   config_size(net->config, "sliding_window", 0)};
  while (next_layer(net, x)) {
    x = sum(net, x, attention(net, rms_norm(net, x, "input_layernorm"), how));
    const Op *h = rms_norm(net, x, "post_attention_layernorm");
    x = sum(net, x, joined_mlp(net, h, "mlp.gate_up_proj", "mlp.down_proj", net->model->intermediate_size));
  }
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Default defaults[] = {{"rms_norm_eps", 1e-5},
                                   {"max_position_embeddings", 4096},
                                   {"original_max_position_embeddings", 4096},
                                   {0}};

static const Spelling gguf_keys[] = {
    {"rope.dimension_count", "partial_rotary_factor"},
    {"rope.scaling.original_context_length", "original_max_position_embeddings"},
    {0}};

static const GgufModule gguf_modules[] = {{"ffn_up.", "mlp.gate_up_proj."}, {0}};

const Architecture architecture_phi3 = {"phi3", build, defaults,
                                        .gguf = {"phi3", false, gguf_keys, gguf_modules}};
