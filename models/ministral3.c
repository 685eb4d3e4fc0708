// Ministral 3: Mistral with YaRN, whose queries grow with each length of the original context that is passed.
#include "models/decoder.h"

#include "compiler/base/series.h"

enum { MOST_STEPS = 64 };

// 1 + beta * ln(1 + floor(position / length)), as a sum of steps. It rides on the queries' cosines and sines.
static Rope rope_of_queries(const Net *net, Rope rope) {
  Config *config = net->config;
  Graph *graph = net->graph;
  Field parameters = field_or(config_field(config, "rope_scaling"), config_field(config, "rope_parameters"));
  Field stated = field_get(parameters, "original_max_position_embeddings");
  double beta = 0;
  uint32_t length = 0;
  if (!field_is_set(parameters)) config_check(config, field_fail(parameters, config->error, "is missing"));
  config_check(config,
               field_number(field_get(parameters, "llama_4_scaling_beta"), 0, 100, &beta, config->error));
  config_check(config, field_integer(stated, 1, INT32_MAX, &length, config->error));
  if (beta && !length) config_check(config, field_fail(stated, config->error, "is missing"));
  if (!beta || !length || net->context <= length) return rope;
  if (net->context / length > MOST_STEPS)
    config_refuse(config, stated, "a context of more than 64 times that");
  const Op *position = graph_position(graph, rope.turns->width), *growth = graph_number(graph, 1);
  for (uint32_t step = 1; !config->failed && step <= (net->context - 1) / length; step++) {
    const Op *distance = sum(net, position, graph_number(graph, 0.5 - (double)step * length));
    const Op *is_past = graph_pointwise(graph, OP_SIGMOID, scaled(net, distance, 64), NULL);
    growth = sum(net, scaled(net, is_past, beta * series_log(1 + 1.0 / step)), growth);
  }
  return (Rope){graph_commit(graph, times(net, rope.turns, growth)), rope.rotary};
}

static const Op *attention(const Net *net, const Op *x, Attending how, Rope of_queries) {
  const Op *cache = project_to_cache(net, x, kv_state(net, how), how);
  const Op *q = linear(net, x, "self_attn.q_proj", net->model->heads * net->model->head_dim, false);
  return attend(net, position_heads(net, q, NULL, of_queries), cache, how);
}

static void build(Net *net) {
  Field type = field_get(net->model->file, "model_type");
  if (net->model->wrapper.value && !field_is_word(type, "ministral3"))
    config_refuse(net->config, type, "any text model but ministral3 in a mistral3");
  const Op *x = embedding(net);
  Attending how = {rope_of(net, (RopeKeys){.scales_queries = true}),
                   config_size(net->config, "sliding_window", 0)};
  Rope of_queries = rope_of_queries(net, how.rope);
  while (next_layer(net, x))
    x = llama_mlp(net, sum(net, x, attention(net, rms_norm(net, x, "input_layernorm"), how, of_queries)),
                  false);
  head(net, rms_norm(net, x, "norm"), 0);
}

static const Default defaults[] = {
    {"num_key_value_heads", 8}, {"head_dim", 128}, {"rms_norm_eps", 1e-5}, {0}};

static const Spelling gguf_keys[] = {{"rope.scaling.yarn_log_multiplier", "mscale_all_dim"}, {0}};

// GGUF gives this name to Mistral Small 3.1 too, whose RoPE is plain.
static void describe_gguf(json_t *config) { json_object_set_new(config, "rope_parameters", json_object()); }

const Architecture architecture_ministral3 = {"ministral3",
                                              build,
                                              defaults,
                                              .wrapper_type = "mistral3",
                                              .prefixes = LLAVA_PREFIXES,
                                              .gguf = {"mistral3", true, gguf_keys, NULL, describe_gguf}};
