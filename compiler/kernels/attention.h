// Causal attention with a running softmax, in powers of two.
//
// The query heads that share a KV head are the rows of one problem: row i is token i / group, and head i %
// group of the group. A *task* is a tile of those rows over a range of positions. A few tokens make too few
// tiles to fill a device, so the live context is then *split* between tasks, whose partial results a merge
// stage joins.
#pragma once

#include "compiler/kernels/cache.h"
#include "compiler/kernels/projection.h"

// Queries -> the attended operand, or partial results if the plan splits.
KernelBuilder attention_scalar_kernel, attention_tiled_kernel, attention_matrices_kernel,
    attention_fragments_kernel, attention_split_kernel;

// One row's queries -> the attended operand, in one dispatch. It is the quicker way at positions under the
// limit, which is 0 on targets that cannot run it.
KernelBuilder attention_short_kernel;
uint32_t attention_short_limit(const KernelSpec *spec);

// Partial results -> the attended operand.
KernelBuilder attention_merge_kernel;

enum { ATTENTION_SPLIT_ROWS = 32 }; // programs with more rows do not split

// A masked score is far under the least running maximum, so that a row with nothing visible gets no weight.
#define MASKED_SCORE (-1e30)
#define LEAST_MAXIMUM (-1e29)

typedef struct {
  KernelBuilder *build;
  uint32_t threads, tile_rows, block; // `block` is the positions handled between softmax updates
  uint32_t row_tiles, splits;
} AttentionPlan;

AttentionPlan attention_plan(const KernelSpec *spec);
AttentionPlan attention_plan_resident(const KernelSpec *spec);
AttentionPlan attention_tiled_plan(const KernelSpec *spec);

// The most positions that the resident kernel reads at once.
static inline uint32_t attention_largest_block(const Target *target) {
  return larger(larger(target->resident_block, 16), target->resident_threads / 32 * 8);
}

// The f32x2 that partial results take.
uint32_t attention_partial_pairs(const KernelSpec *spec, const AttentionPlan *plan);

typedef struct {
  const KernelEnv *env;
  AttentionShape shape;
  AttentionPlan plan;
  uint32_t rows;
  Step step;
  StateAddress cache;
  uint32_t queries, partials, output;   // byte offsets
  const Mailbox *partials_box, *outbox; // in the resident kernel
  bool cache_is_complete;               // likewise: it already has this token's row
  Value token, is_live;                 // in a batch, where `step` is that one token's; otherwise NULL
} Attention;

Attention attention_of(const KernelSpec *spec, AttentionPlan plan);

// For a batch. A kernel with a workgroup for each task has its token chosen already.
void attention_choose_token(Attention *attention, Value token);

typedef struct {
  Value active, kv_head, first_row, split;
  Value first, end; // positions
} AttentionTask;

AttentionTask attention_task(const Attention *attention, Value kv_head, Value row_tile, Value split);

// For a kernel with a workgroup for each task.
AttentionTask attention_group_task(const Attention *attention);
Launch attention_launch(const Attention *attention);

Value attention_live_splits(const Attention *attention);

// A row past the end repeats the last one, and is not live.
typedef struct {
  Value live, token, head;
  Value position; // the last that it may see; in an embedding model, the span that it sees (texts.h)
} QueryRow;

QueryRow query_row(const Attention *attention, const AttentionTask *task, Value row_in_tile);

// A row's scores for some positions, as the softmax takes them: scaled, capped, and masked where it cannot
// see. `last` is the row's position.
Value attention_scores(const Attention *attention, Value products, Value positions, Value last);

// The first position that a row at `last` sees.
Value attention_first_seen(const Attention *attention, Value last);

Array query_array(const Attention *attention, KirType element, const QueryRow *row);

// A position past the task's end repeats its last one, so that stale bytes never enter a product. The
// resident kernel instead zeroes the values and masks the scores there, and needs a block of spare rows at
// the end of the cache's buffer.
CacheHead key_head(const Attention *attention, const AttentionTask *task, KirType words, Value position);
CacheHead value_head(const Attention *attention, const AttentionTask *task, KirType words, Value position);

// A pair or a quad of a row's weighted values, and its softmax so far, to wherever the plan wants them.
void attention_store_sums(const Attention *attention, const AttentionTask *task, const QueryRow *row,
                          Value index, Value sums, Value maximum, Value total);

// Whether the task's results go through the merge stage.
Value attention_is_merged(const Attention *attention);

// The total of a softmax over all positions, with the head's sink if it has one.
Value attention_total(const Attention *attention, Value head, Value maximum, Value total);

// Pair `pair` of a head's final result.
void attention_store_final(const Attention *attention, Value token, Value head, Value pair, Value values);

// Pairs `index` * `count` and on, in one store if they are a whole run of the output. Not for a mailbox.
void attention_store_pairs(const Attention *attention, const QueryRow *row, Value index, const Value *pairs,
                           uint32_t count);

// The index of a partial result. Pair `head_stride` / 2 is the softmax's maximum and total.
Value attention_partial_index(const Attention *attention, Value split, Value token, Value head, Value pair);

// The split stage on fragments, in two parts, so that the cache can be read while the queries are being made.
typedef struct {
  const Attention *attention;
  AttentionTask task;
  Variable *keys, *values;
  uint32_t key_count, value_count;
  Variable *arranged; // the values as u32x4: an A for each turn and step
} SplitAttention;

// `other` is NULL, or one that is never active at the same time, whose variables it takes.
SplitAttention split_attention_begin(const Attention *attention, AttentionTask task,
                                     const SplitAttention *other);

// Waits for the block that was read, and makes it ready for the tensor cores. This is for an active task.
void split_attention_arrange(SplitAttention *split);

// For after that. In the resident kernel, `fresh` has this token's queries, key and value, as f16x8
// [SPLIT_FRESH_ROWS][head_stride / 8]; elsewhere it has no memory.
void split_attention_finish(const SplitAttention *split, Array fresh);

enum { SPLIT_ROWS = 8, SPLIT_FRESH_KEY = SPLIT_ROWS, SPLIT_FRESH_VALUE, SPLIT_FRESH_ROWS };

// The merge stage, for piece `piece` of a token's `attention_merge_pieces`.
uint32_t attention_merge_pieces(const AttentionShape *shape);
void attention_merge(const Attention *attention, uint32_t threads, Value token, Value piece);

// Joins partial results into a final pair. Each is f32x4: two sums, then their maximum and total.
void attention_store_joined(const Attention *attention, Value token, Value head, Value pair,
                            const Value *parts, uint32_t count);
