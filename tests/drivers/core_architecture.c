// An architecture for tests, "core", which is one core between the embedding and the head. The linker adds it
// to the programs that have this file.
//
// A prefill computes only what some state needs, so the core's results are the values of a last attention.
#include "models/models.h"

#include <string.h>

static const Op *attention(const Net *net, const Op *x, const Op *values, uint32_t kv_heads,
                           uint32_t window) {
  uint32_t size = net->model->head_dim;
  const State *state = graph_kv_state(net->graph, kv_heads, size, window);
  const Op *cache = graph_cache(net->graph, state, slice(net, x, 2, kv_heads * size), values);
  const Op *queries = slice(net, x, 0, net->model->heads * size);
  return graph_attention(net->graph, queries, cache,
                         (AttentionScores){0.2, config_number(net->config, "cap", 0, 100, 0)});
}

static const Op *core(const Net *net, const Op *x) {
  const ModelConfig *model = net->model;
  Field kind = config_field(net->config, "core");
  if (field_is_word(kind, "convolution"))
    return slice(
        net,
        graph_convolution(net->graph, x, tensor(net, "taps", x->width, config_size(net->config, "taps", 2))),
        1, model->head_dim);
  if (field_is_word(kind, "attention"))
    x = attention(net, x, slice(net, x, 4, model->kv_heads * model->head_dim), model->kv_heads,
                  config_size(net->config, "window", 0));
  else
    x = linear(net, x, "wide", model->intermediate_size, false);
  return linear(net, x, "narrow", model->head_dim, false);
}

static void build(Net *net) {
  const Op *x = embedding(net), *y = x;
  while (next_layer(net, y)) y = attention(net, x, core(net, x), 1, 0);
  head(net, y, 0);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(architecture_find) __real_architecture_find, __wrap_architecture_find;

const Architecture *__wrap_architecture_find(const char *model_type) {
  static const Architecture own = {"core", build};
  return strcmp(model_type, "core") != 0 ? __real_architecture_find(model_type) : &own;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
