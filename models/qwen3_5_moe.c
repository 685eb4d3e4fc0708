// Qwen3.5's mixtures of experts. Beside those that a token chooses, all tokens share one, behind a gate.
#include "models/experts.h"
#include "models/qwen3_5.h"

static const Op *shared_expert(const Net *net, const Op *x, Nonlinearity *activation) {
  const Op *share = router(net, x, "mlp.shared_expert_gate", (Experts){.routing.experts = 1});
  const Op *gate = linear(net, x, "mlp.shared_expert.gate_proj", net->model->intermediate_size, false);
  const Op *up = linear(net, x, "mlp.shared_expert.up_proj", net->model->intermediate_size, false);
  const Op *h = times(net, activation(net, gate), up);
  share = graph_pointwise(net->graph, OP_SIGMOID, share, NULL);
  label(net, "down");
  return times(net, share, linear(net, h, "mlp.shared_expert.down_proj", x->width, false));
}

static const Op *sparse_mlp(const Net *net, const Op *x) {
  Experts experts = experts_in(net, "mlp.experts", "moe_intermediate_size");
  experts.activation = activation_in(net, "hidden_act", silu);
  const Op *mixed = mixture(net, x, "mlp.gate", experts);
  return sum(net, mixed, shared_expert(net, x, experts.activation));
}

static void build(Net *net) { qwen3_5_build(net, sparse_mlp); }

static const Default defaults[] = {{"vocab_size", 248320},
                                   {"hidden_size", 2048},
                                   {"intermediate_size", 512},
                                   {"num_hidden_layers", 40},
                                   {"num_attention_heads", 16},
                                   {"num_key_value_heads", 2},
                                   {"head_dim", 256},
                                   {"partial_rotary_factor", 0.25},
                                   {"max_position_embeddings", 32768},
                                   {"num_experts", 256},
                                   {"num_experts_per_tok", 8},
                                   {"moe_intermediate_size", 512},
                                   {0}};

static const Spelling keys[] = {{"shared_expert_intermediate_size", "intermediate_size"}, {0}};

const Architecture architecture_qwen3_5_moe = {"qwen3_5_moe_text",
                                               build,
                                               defaults,
                                               keys,
                                               .wrapper_type = "qwen3_5_moe",
                                               .prefixes = QWEN3_5_PREFIXES,
                                               .gguf = {"qwen35moe", false, QWEN3_5_GGUF_KEYS,
                                                        QWEN3_5_GGUF_MODULES, qwen3_5_describe_gguf,
                                                        .reorders_heads = true}};
