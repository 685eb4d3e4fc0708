#include "compiler/calibration/sweep.h"

#include "compiler/base/numbers.h"
#include "compiler/base/parallel.h"
#include "compiler/calibration/moments.h"
#include "compiler/interpreter/experts.h"

#include <math.h>

// These bound the memory. Between layers, a batch holds little more than its residual stream.
enum { BATCH_TOKENS = 1024, WIDEST_EXPERT_BLOCK = 256 };

// What the products with one input have seen of it.
typedef struct {
  const Op *reader; // the first of them
  Moments *moments;
  uint32_t count;     // 1, or one for each expert
  double first_share; // how much a text's first token matters, against all its others
} Input;

typedef struct {
  const Sweep *sweep;
  const Rounded *rounded;
  size_t first, end; // its ops
  Arena arena;
  LIST(Input) inputs;
} Layer;

static const Op *op_at(const Sweep *sweep, size_t index) {
  return sweep->interpreter->graph.ops.items[index];
}

// Experts that read the residual stream pool what they see, so that the rare ones learn from the others. But
// the columns that one expert has computed mean nothing to another.
static bool comes_from_experts(const Op *op) {
  const Op *x = op->inputs[0];
  while (op_is_pointwise(x)) x = x->inputs[0];
  return op_routing(op) && (op_routing(x) || op->inputs[0]->width != op->weight->columns);
}

static Input *input_of(const Layer *layer, const Op *op) {
  for (Input *input = layer->inputs.items; input < END_OF(layer->inputs); input++)
    if (input->reader->inputs[0] == op->inputs[0]) return input;
  return NULL;
}

// A text's first token is unlike the rest: it draws the attention that has nowhere to go, and has a few huge
// activations. Its gradients tell whether that makes it matter more or less.
static double first_share_of(const Layer *layer, const Op *x) {
  double first = 0, others = 0;
  for (size_t i = layer->first; i < layer->end; i++) {
    if (!layer->sweep->formats[i] || op_at(layer->sweep, i)->inputs[0] != x) continue;
    first += layer->sweep->curvatures[i].at_first;
    others += layer->sweep->curvatures[i].at_others;
  }
  return first < others ? first / others : 1;
}

static void list_inputs(Layer *layer) {
  for (size_t i = layer->first; i < layer->end; i++) {
    const Op *op = op_at(layer->sweep, i);
    if (!layer->sweep->formats[i] || input_of(layer, op)) continue;
    Input input = {op, NULL, comes_from_experts(op) ? op->weight->experts : 1,
                   first_share_of(layer, op->inputs[0])};
    input.moments = NEW(&layer->arena, Moments, input.count);
    for (size_t j = 0; j < input.count; j++)
      input.moments[j] = moments_new(&layer->arena, op->weight->columns,
                                     input.count > 1 ? WIDEST_EXPERT_BLOCK : layer->sweep->widest_block);
    PUSH(&layer->arena, layer->inputs, input);
  }
}

static void observe(const Pass *pass, const Input *input) {
  const Op *op = input->reader;
  Arena arena = {0};
  size_t uses = use_count(pass, op), step = comes_from_experts(op) ? 1 : uses / pass->tokens;
  Observation *seen = NEW(&arena, Observation, uses);
  for (uint32_t expert = 0; expert < input->count; expert++) {
    size_t count = 0;
    for (size_t i = 0; i < uses; i += step) {
      Use use = use_of(pass, op, i);
      const Place *place = &pass->places[use.token];
      float scale = place->offset ? 1 : (float)sqrt(input->first_share * place->span->count);
      if (input->count == 1 || use.expert == expert)
        seen[count++] = (Observation){pass_input(pass, op, 0) + use.input, scale};
    }
    moments_add(&input->moments[expert], seen, count, pass->interpreter->threads);
  }
  arena_free(&arena);
}

// It stops before the layer's last op, since the result of the very last is of no use.
static bool advance(const Layer *layer, Pass *pass, Error *error) {
  for (size_t i = layer->first; i < layer->end; i++) {
    while (pass->next < i)
      if (!pass_step(pass, false, error)) return false;
    for (const Input *input = layer->inputs.items; input < END_OF(layer->inputs); input++)
      if (input->reader->index == i) observe(pass, input);
  }
  return true;
}

typedef struct {
  const Input *input;
  size_t expert, block;
} Factoring;

static bool factor_block(void *user, size_t item, float *scratch, Error *error) {
  (void)scratch;
  Factoring task = ((const Factoring *)user)[item];
  const Weight *weight = task.input->reader->weight;
  return moments_factor(&task.input->moments[task.expert], task.block,
                        task.input->count > 1 ? NULL : weight->importance) ||
         fail(error, "the input of %s is NaN or too large", weight->name);
}

static bool factor_inputs(Layer *layer, Error *error) {
  LIST(Factoring) tasks = {0};
  for (const Input *input = layer->inputs.items; input < END_OF(layer->inputs); input++)
    for (size_t expert = 0; expert < input->count; expert++)
      for (size_t block = 0; block < input->moments->blocks.count; block++)
        PUSH(&layer->arena, tasks, (Factoring){input, expert, block});
  return parallel_for(layer->sweep->interpreter->threads, tasks.count, 0, factor_block, tasks.items, error);
}

typedef struct {
  const Layer *layer;
  const Op *op;
  uint32_t own_strips; // of one expert, or all
} Rounding;

static bool round_rows(const Rounding *task, size_t item, Strip *strip, Error *error) {
  const Sweep *sweep = task->layer->sweep;
  const TensorSource *source = sweep->interpreter->source;
  const Weight *weight = task->op->weight;
  size_t expert = item / task->own_strips, skipped = item % task->own_strips * STRIP_ROWS;
  size_t first = expert * weight_own_rows(weight) + skipped,
         rows = smaller(STRIP_ROWS, weight_own_rows(weight) - skipped);
  strip_begin(strip, sweep->formats[task->op->index], weight->columns);
  for (size_t row = 0; row < rows; row++)
    if (!source_read(source, source_find(source, weight->name), first + row, 1,
                     strip->values + row * strip->width, error))
      return false;

  const Input *input = input_of(task->layer, task->op);
  const Moments *moments = &input->moments[input->count > 1 ? expert : 0];
  strip_choose_bases(strip);
  for (size_t i = 0; i < moments->blocks.count; i++)
    feedback_round(&moments->blocks.items[i].feedback, sweep->tries, strip);
  for (size_t row = 0; row < rows; row++)
    if (!rounded_write(task->layer->rounded, weight->name, first + row, strip_row_codes(strip, row), error))
      return false;
  return true;
}

static bool round_strip(void *user, size_t item, float *scratch, Error *error) {
  (void)scratch;
  const Rounding *task = user;
  Arena arena = {0};
  bool done = round_rows(task, item, strip_new(&arena, task->op->weight->columns), error);
  arena_free(&arena);
  return done;
}

static bool round_matrix(const Layer *layer, const Op *op, Error *error) {
  Rounding task = {layer, op, divide_up(weight_own_rows(op->weight), STRIP_ROWS)};
  return parallel_for(layer->sweep->interpreter->threads,
                      (size_t)task.own_strips * larger(op->weight->experts, 1), 0, round_strip, &task, error);
}

static bool round_layer(Layer *layer, Pass *passes, size_t count, Error *error) {
  list_inputs(layer);
  for (size_t i = 0; i < count; i++)
    if (!advance(layer, &passes[i], error)) return false;
  if (!factor_inputs(layer, error)) return false;
  for (size_t i = layer->first; i < layer->end; i++)
    if (layer->sweep->formats[i] && !round_matrix(layer, op_at(layer->sweep, i), error)) return false;
  return true;
}

bool sweep_round(Job *job, const Sweep *sweep, const Rounded *rounded, Error *error) {
  const Graph *graph = &sweep->interpreter->graph;
  Arena arena = {0};
  LIST(Pass) passes = {0};
  for (size_t first = 0, length; first < sweep->spans.count; first += length) {
    length = batch_length(sweep->spans.items + first, sweep->spans.count - first, BATCH_TOKENS);
    PUSH(&arena, passes, pass_start(sweep->interpreter, sweep->spans.items + first, length));
  }
  size_t end = graph->ops.count;
  while (end && !sweep->formats[end - 1]) end--;
  bool done = true;
  size_t count = graph->layer_outputs.count + 1; // what follows the layers counts as one
  for (size_t i = 0, first = 0; done && i < count; i++) {
    job_count(job, "rounding", i, count, "layers");
    Layer layer = {sweep, rounded, first,
                   i + 1 < count ? smaller(end, graph->layer_outputs.items[i]->index + 1) : end};
    done = round_layer(&layer, passes.items, passes.count, error);
    first = layer.end;
    arena_free(&layer.arena);
  }
  if (done) job_count(job, "rounding", count, count, "layers");
  for (size_t i = 0; i < passes.count; i++) pass_finish(&passes.items[i]);
  arena_free(&arena);
  return done;
}
