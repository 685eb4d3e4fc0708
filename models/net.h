// The words that a model's file is written in: modules, under the names that transformers gives their
// tensors.
#pragma once

#include "compiler/graph/graph.h"
#include "models/config.h"

// A graph under construction. Inside a layer, modules' names follow "<prefix>layers.<number>.".
typedef struct {
  Graph *graph;
  Config *config;
  const ModelConfig *model;
  uint32_t context; // the most positions that the pack will have
  const char *prefix;
  const Weight *embedding;
  double gain_offset; // what its norms add to their weights
} Net;

static inline uint32_t layer_of(const Net *net) { return net->graph->layer; }

// The same net, for a layer with sizes of its own.
static inline Net net_sized(const Net *net, const ModelConfig *sizes) {
  Net own = *net;
  own.model = sizes;
  return own;
}

// Ends the present layer, if any, with `x`, and starts the next. False after the last.
bool next_layer(Net *net, const Op *x);

// Names the ops that follow, in profiles.
void label(const Net *net, const char *name);

const Weight *weight_of(const Net *net, const char *name, uint32_t rows, uint32_t columns);
const Op *tensor(const Net *net, const char *name, uint32_t rows, uint32_t columns);

// Lets the checkpoint hold unused tensors whose names start so.
void pass_over(const Net *net, const char *start);

const Op *embedding(Net *net);

// A learned row for each position, from `first_row` on. A context that the table does not cover is refused.
const Op *position_embedding(const Net *net, const char *module, uint32_t rows, uint32_t first_row);

const Op *linear(const Net *net, const Op *x, const char *module, uint32_t width, bool has_bias);

// Over a whole row, or over each head with one weight for all.
const Op *rms_norm(const Net *net, const Op *x, const char *module);
const Op *head_norm(const Net *net, const Op *x, const char *module, uint32_t head_size);

const Op *layer_norm(const Net *net, const Op *x, const char *module, bool has_bias);

const Op *sum(const Net *net, const Op *a, const Op *b);
const Op *times(const Net *net, const Op *a, const Op *b);
const Op *scaled(const Net *net, const Op *x, double factor);
const Op *slice(const Net *net, const Op *x, uint32_t first, uint32_t width);

// cap * tanh(x / cap). A cap of 0 is none.
const Op *soft_cap(const Net *net, const Op *x, double cap);

typedef const Op *Nonlinearity(const Net *net, const Op *x);
Nonlinearity silu, gelu, gelu_tanh, relu;

// The one that a config's key names.
Nonlinearity *activation_in(const Net *net, const char *key, Nonlinearity *fallback);

// down(activation(gate x) * up x), under Llama's names.
const Op *gated_mlp(const Net *net, const Op *x, Nonlinearity *activation, bool has_bias);

// Makes the logits of a normed row the graph's output, or in an embedding model, the text's vector.
void head(const Net *net, const Op *x, double cap);
