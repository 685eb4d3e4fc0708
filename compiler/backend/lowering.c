#include "compiler/backend/lowering.h"

#include "compiler/kernels/attention.h"
#include "compiler/kernels/gemm.h"
#include "compiler/kernels/heads.h"
#include "compiler/kernels/matvec.h"
#include "compiler/kernels/rows.h"
#include "compiler/kernels/solo.h"

// Prefill programs size their tensors alike, so that they get the same offsets and can share kernels. With
// solo kernels, all programs do.
static uint64_t row_capacity(const Lowering *lowering) {
  return lowering->rows <= MATVEC_ROWS && !lowering->variant->env.target->solo_rows
             ? MATVEC_ROWS
             : round_up(variant_most_rows(lowering->variant), ROW_TILE_LIMIT);
}

Tensor *new_tensor(Lowering *lowering, const char *name, uint64_t size) {
  Tensor *tensor = NEW(&lowering->variant->arena, Tensor, 1);
  *tensor = (Tensor){name, size < UINT32_MAX ? (uint32_t)size : UINT32_MAX,
                     .first_use = lowering->program.tasks.count};
  PUSH(&lowering->variant->arena, lowering->program.tensors, tensor);
  return tensor;
}

Tensor *new_operand(Lowering *lowering, const char *name, uint32_t columns) {
  return new_tensor(lowering, name, row_capacity(lowering) * columns * 2);
}

static Tensor *new_queries(Lowering *lowering) {
  const KernelEnv *env = lowering->part->env;
  return new_operand(lowering, "queries", env->model->heads * env->head_stride);
}

const Shards *shards_of(const Placement *part, const Stage *stage) {
  return &part->shards[stage - part->model->stages.items];
}

Task *add_task(Lowering *lowering, const char *name, KernelBuilder *build, const Stage *stage, Tensor *input,
               Tensor *output) {
  const Placement *part = lowering->part;
  Task task = {name,
               build,
               {.env = lowering->part->env, .rows = lowering->rows},
               {input},
               {output},
               .reports = !stage,
               .weights_buffer = part->constants_buffer,
               .constants_buffer = part->constants_buffer};
  if (stage) {
    task.state_buffer = part->first_state_buffer + stage->layer / part->layers_per_state_buffer;
    task.parameters[PARAMETER_PLANE] = stage->layer % part->layers_per_state_buffer;
    task.parameters[PARAMETER_NORM] = (uint32_t)(stage->constants_offset / 16);
  }
  PUSH(&lowering->variant->arena, lowering->program.tasks, task);
  return &lowering->program.tasks.items[lowering->program.tasks.count - 1];
}

MatrixShape shape_of(const Stage *stage, const Shard *shard) {
  return (MatrixShape){shard->segment->format, stage->kind,          shard->first_strip,
                       shard->strips,          stage->matrix->tiles, stage_has_vectors(stage)};
}

Cost product_cost(const Stage *stage, const Shard *shard, uint32_t rows) {
  if (stage->kind == STAGE_EMBED || stage->kind == STAGE_CHOICE)
    return (Cost){.bytes = (double)rows * shard->segment->strip_bytes / STRIP_ROWS};
  return (Cost){.bytes = (double)shard->strips * shard->segment->strip_bytes,
                .flops = 2.0 * rows * shard->strips * STRIP_ROWS * stage->matrix->parts[0]->columns};
}

Cost attention_cost(const KernelEnv *env, uint32_t rows) {
  double bytes = cache_row_bytes(env), flops = 4.0 * rows * env->model->heads * env->model->head_dim;
  return (Cost){bytes * rows, bytes, flops * (rows + 1) / 2, flops};
}

static KernelBuilder *product_kernel(const Target *target, uint32_t rows) {
  if (target->solo_rows) return solo_product_kernel;
  if (rows <= MATVEC_ROWS) return matvec_kernel;
  if (uses_fragments(target)) return gemm_fragments_kernel;
  return target->arithmetic == ARITHMETIC_MATRICES ? gemm_matrices_kernel : gemm_scalar_kernel;
}

static Tensor *lower_quantize(Lowering *lowering, const Stage *stage, Tensor *input) {
  uint32_t columns = stage->matrix->tiles * TILE_COLUMNS;
  Tensor *quantized = new_operand(lowering, "quantized", columns);
  Task *task = add_task(lowering, "quantize", quantize_operand_kernel, stage, input, quantized);
  task->spec.matrix.tiles = stage->matrix->tiles;
  task->cost.bytes = 3.5 * lowering->rows * columns;
  return quantized;
}

void add_shards(Lowering *lowering, KernelBuilder *build, const Stage *stage, uint32_t first_strip,
                Tensor *input, Tensor *output) {
  if (!build) build = product_kernel(lowering->variant->env.target, lowering->rows);
  const Shards *shards = shards_of(lowering->part, stage);
  Tensor *quantized = NULL;
  for (size_t i = 0; i < shards->count; i++) {
    Shard shard = shards->items[i];
    uint32_t skipped = larger(first_strip, shard.first_strip) - shard.first_strip;
    if (skipped >= shard.strips) continue;
    shard.first_strip += skipped;
    shard.strips -= skipped;
    bool int8 = build == gemm_scalar_kernel && lowering->variant->env.target->int8 &&
                format_suits_int8(shard.segment->format);
    if (int8 && !quantized) quantized = lower_quantize(lowering, stage, input);
    Task *task = add_task(lowering, stage->name, int8 ? gemm_int8_kernel : build, stage,
                          int8 ? quantized : input, output);
    task->spec.matrix = shape_of(stage, &shard);
    task->spec.from_last_row = lowering->program.role == PACK_ROLE_PICK;
    task->weights_buffer = shard.buffer;
    task->parameters[PARAMETER_MATRIX] = shard.start + skipped * (shard.segment->strip_bytes / 16);
    task->cost = product_cost(stage, &shard, lowering->rows);
  }
}

Tensor *lower_norm(Lowering *lowering, const Stage *stage) {
  const KernelEnv *env = lowering->part->env;
  Tensor *residual = &lowering->part->residual;
  if (lowering->rows <= MATVEC_ROWS && !env->target->solo_rows) return residual;
  Tensor *normed = new_operand(lowering, "normed", env->hidden_stride);
  Task *norm = add_task(lowering, "norm", norm_kernel, stage, residual, normed);
  norm->spec.from_last_row = lowering->program.role == PACK_ROLE_PICK;
  norm->cost.bytes = 6.0 * lowering->rows * env->hidden_stride;
  return normed;
}

Tensor *new_projected(Lowering *lowering) {
  return new_tensor(lowering, "projected", row_capacity(lowering) * qkv_rows(lowering->part->env->model) * 4);
}

static Tensor *product_output(Lowering *lowering, const Stage *stage) {
  switch (stage->kind) {
  case STAGE_QKV: return new_queries(lowering);
  case STAGE_PROJECT: return new_projected(lowering);
  case STAGE_GATED: return new_operand(lowering, "activations", stage->matrix->strips * STRIP_ROWS / 2);
  case STAGE_LOGITS: return &lowering->variant->logits;
  default: return &lowering->part->residual;
  }
}

static void lower_product(Lowering *lowering, const Stage *stage) {
  Tensor *input = stage->norm ? lower_norm(lowering, stage) : lowering->pending;
  lowering->pending = product_output(lowering, stage);
  add_shards(lowering, NULL, stage, 0, input, lowering->pending);
}

void lower_heads(Lowering *lowering, const Stage *stage, uint32_t first_strip) {
  uint32_t strips = qkv_rows(lowering->part->env->model) / STRIP_ROWS - first_strip;
  Tensor *queries = new_queries(lowering);
  Task *task = add_task(lowering, stage->name, heads_kernel, stage, lowering->pending, queries);
  task->spec.matrix = (MatrixShape){.kind = STAGE_QKV, .first_strip = first_strip, .strips = strips};
  task->cost.bytes = 6.0 * lowering->rows * strips * STRIP_ROWS;
  lowering->pending = queries;
}

static void lower_attention(Lowering *lowering, const Stage *stage) {
  uint32_t rows = lowering->rows;
  AttentionPlan plan = attention_plan(lowering->part->env, rows);
  if (lowering->program.position_limit) plan = (AttentionPlan){attention_short_kernel, .splits = 1};
  Tensor *output = &lowering->part->attended;
  if (plan.splits > 1)
    output =
        new_tensor(lowering, "partials", 8ULL * attention_partial_pairs(lowering->part->env, &plan, rows));
  add_task(lowering, stage->name, plan.build, stage, lowering->pending, output)->cost =
      attention_cost(lowering->part->env, rows);
  if (plan.splits > 1)
    add_task(lowering, "merge", attention_merge_kernel, stage, output, &lowering->part->attended);
  lowering->pending = &lowering->part->attended;
}

void lower_stage(Lowering *lowering, const Stage *stage) {
  if (stage->kind == STAGE_EMBED)
    add_shards(lowering, embed_kernel, stage, 0, NULL, &lowering->part->residual);
  else if (stage->kind == STAGE_HEADS)
    lower_heads(lowering, stage, 0);
  else if (stage->kind == STAGE_ATTENTION)
    lower_attention(lowering, stage);
  else
    lower_product(lowering, stage);
}

Tensor *new_candidates(Lowering *lowering, uint32_t rows) {
  return new_tensor(lowering, "candidates",
                    (uint64_t)rows * sampler_candidate_bytes(&lowering->variant->env));
}

Task *lower_scores(Lowering *lowering, SamplerMode mode, Tensor *candidates) {
  Variant *variant = lowering->variant;
  Task *task = add_task(lowering, "score", sampler_score_kernel, NULL, &variant->logits, candidates);
  task->parameters[PARAMETER_MODE] = mode;
  task->cost.bytes = 20.0 * lowering->rows * variant->env.model->vocab_size;
  return task;
}
