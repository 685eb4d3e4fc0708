#include "models/dspark.h"

#include "models/decoder.h"

static Attending attention_of(const Net *net) {
  return (Attending){rope_of(net, (RopeKeys){0}), .scoring.sees_whole_block = true,
                     .q_norm = "self_attn.q_norm", .k_norm = "self_attn.k_norm"};
}

static void add_context(Net *net, const DraftConfig *draft, const State **caches) {
  uint32_t hidden = net->model->hidden_size;
  Attending how = attention_of(net);
  label(net, "features");
  const Op *taps = graph_input(net->graph, draft->tap_count * hidden, ENCODING_OPERAND);
  const Op *x =
      rms_norm(net, scaled(net, linear(net, taps, "fc", hidden, false), DSPARK_TAP_SCALE), "hidden_norm");
  while (next_layer(net, x)) {
    caches[layer_of(net)] = kv_state(net, how);
    graph_commit(net->graph, project_to_cache(net, x, caches[layer_of(net)], how));
  }
}

// Returns its last norm.
static const Op *add_block(Net *net, const State **caches) {
  const Op *x = embedding(net);
  Attending how = attention_of(net);
  while (next_layer(net, x)) {
    const Op *h = rms_norm(net, x, "input_layernorm");
    const Op *cache = project_to_cache(net, h, caches ? caches[layer_of(net)] : kv_state(net, how), how);
    const Op *q = linear(net, h, "self_attn.q_proj", net->model->heads * net->model->head_dim, false);
    x = llama_mlp(net, sum(net, x, attend(net, position_heads(net, q, how.q_norm, how.rope), cache, how)),
                  false);
  }
  return rms_norm(net, x, "norm");
}

// A confidence is the sigmoid of one product over the normed state and the draft's row, in two shares.
static void add_markov_head(const Net *net, const DraftConfig *draft, const Op *normed) {
  Graph *graph = net->graph;
  uint32_t hidden = normed->width, rank = draft->markov_rank;
  const Op *weights = graph_table(graph, hidden + rank, NEW(graph->arena, float, hidden + rank)),
           *bias = graph_number(graph, 0);
  if (draft->has_confidence) {
    weights = tensor(net, "confidence_head.proj.weight", 1, hidden + rank);
    bias = tensor(net, "confidence_head.proj.bias", 1, 1);
  }
  const Op *mean = graph_mean(graph, times(net, normed, slice(net, weights, 0, hidden)), hidden, false);
  graph_output(graph, sum(net, scaled(net, mean, hidden), bias), ENCODING_F32);
  label(net, "choice");
  const Op *row =
      graph_gather(graph, weight_of(net, "markov_head.markov_w1.weight", net->model->vocab_size, rank));
  graph_output(graph, times(net, row, slice(net, weights, hidden, rank)), ENCODING_F32);
  label(net, "markov");
  graph_output(graph, linear(net, row, "markov_head.markov_w2", net->model->vocab_size, false),
               ENCODING_LOGITS);
}

bool dspark_graph(Config *config, const DraftConfig *draft, const Graph *target, uint32_t context,
                  Graph *graph) {
  *graph = (Graph){config->arena, .layer = NO_LAYER};
  Net net = {graph, config, config->model, context, "", target->ops.items[0]->weight};
  const State **caches = NEW(graph->arena, const State *, net.model->layers);
  add_context(&net, draft, caches);
  const Op *normed = add_block(&net, caches);
  label(&net, "head");
  graph_output(graph, graph_linear(graph, normed, graph_head(target)->weight), ENCODING_LOGITS);
  add_markov_head(&net, draft, normed);
  return !config->failed;
}

static void build(Net *net) { add_block(net, NULL); }

static const Default defaults[] = {{"num_key_value_heads", 32}, {"head_dim", 128}, {0}};

// Its tensors have no prefix, and training saves frozen copies of the target's.
static const Spelling prefixes[] = {{"model.", ""}, {"embed_tokens."}, {"lm_head."}, {0}};

static const Spelling gguf_keys[] = {
    {"block_size", "block_size"}, {"target_layers", "target_layer_ids"}, {0}};

static const GgufModule gguf_modules[] = {
    {"enc.output_norm.", "hidden_norm."},     {"fc.", "fc."},
    {"markov_w1.", "markov_head.markov_w1."}, {"markov_w2.", "markov_head.markov_w2."},
    {"conf_proj.", "confidence_head.proj."},  {0}};

// GGUF names the layer whose input a drafter reads, and config.json the one before, whose output that is.
static void describe_gguf(json_t *config) {
  json_t *taps = json_array(), *layer;
  size_t i;
  json_array_foreach (json_object_get(config, "target_layer_ids"), i, layer)
    json_array_append_new(taps,
                          json_integer(json_integer_value(layer) > 0 ? json_integer_value(layer) - 1 : -1));
  json_object_set_new(config, "target_layer_ids", taps);
}

const Architecture architecture_dspark = {"qwen3", build, defaults, .prefixes = prefixes,
                                          .gguf = {"dflash", false, gguf_keys, gguf_modules, describe_gguf}};
