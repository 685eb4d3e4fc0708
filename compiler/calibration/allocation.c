// Each step raises the groups that save the most KL for each bit, for as long as any fit. Each further bit
// saves less than the one before, so that is all but optimal.
#include "compiler/calibration/allocation.h"

#include "compiler/base/numbers.h"
#include "compiler/quant/format.h"

#include <math.h>

const char *const CANDIDATES[CANDIDATE_COUNT] = {"nl3", "nl4", "nl5", "q6", "q8"};

// Where a matrix's format differs from the last layer's, the resident kernel has to fetch other code. So each
// change counts as this many more bits for each of the matrix's weights.
static const double CHANGE_BITS = 0.5;

// A kind's second format takes megabytes of kernels, and room in the instruction cache. It counts as this
// many more bits for each weight of a whole layer.
static const double FORMAT_BITS = 0.5;

// To use up this last share of the budget, a step may add such overhead only if it is nearly as good as the
// one that did not fit.
static const double LAST_SHARE = 0.02, NEARLY = 0.8;

// The same tensors of each layer, which share their kernels if they share a format.
typedef struct {
  LIST(TensorGroup *) groups;
  double bits[CANDIDATE_COUNT]; // of one group
  double change_bits, format_bits;
} Kind;

typedef LIST(Kind) Kinds;

// Raises a kind's groups from `first` until `end` to at least one format.
typedef struct {
  const Kind *kind;
  size_t first, end, format;
  size_t members[CANDIDATE_COUNT]; // the kind's groups that then have each format
  int more_changes, more_formats;
  double saving, bits;
} Step;

static bool are_alike(const TensorGroup *a, const TensorGroup *b) {
  return a->size == b->size && a->weights.count == b->weights.count &&
         a->weights.items[0]->columns == b->weights.items[0]->columns;
}

static Kind kind_of(const TensorGroup *group) {
  Kind kind = {0};
  uint32_t tiles = divide_up(group->weights.items[0]->columns, TILE_COLUMNS);
  for (size_t i = 0; i < CANDIDATE_COUNT; i++)
    kind.bits[i] = group->size * 8 * strip_layout(format_find(CANDIDATES[i]), tiles).size /
                   (STRIP_ROWS * tiles * TILE_COLUMNS);
  return kind;
}

static Kinds list_kinds(Arena *arena, TensorGroup *groups, size_t count, bool joins) {
  Kinds kinds = {0};
  for (TensorGroup *group = groups; group < groups + count; group++) {
    size_t i = 0;
    while (i < kinds.count && !(joins && are_alike(kinds.items[i].groups.items[0], group))) i++;
    if (i == kinds.count) PUSH(arena, kinds, kind_of(group));
    PUSH(arena, kinds.items[i].groups, group);
  }
  return kinds;
}

static int count_formats(const Step *step) {
  int count = 0;
  for (size_t i = 0; i < CANDIDATE_COUNT; i++) count += step->members[i] > 0;
  return count;
}

static void raise_next(Step *step) {
  const Kind *kind = step->kind;
  size_t index = step->end++;
  TensorGroup **group = kind->groups.items + index;
  size_t before = (*group)->chosen, after = larger(before, step->format);
  step->saving += (*group)->kl[before] - (*group)->kl[after];
  step->bits += kind->bits[after] - kind->bits[before];
  step->more_formats -= !--step->members[before];
  step->more_formats += !step->members[after]++;
  if (index) {
    size_t left = larger(group[-1]->chosen, index > step->first ? step->format : 0);
    step->more_changes += (after != left) - (before != left);
  }
  if (step->end < kind->groups.count)
    step->more_changes += (after != group[1]->chosen) - (before != group[1]->chosen);
}

static double overhead(const Step *step) {
  return larger(step->more_changes, 0) * step->kind->change_bits +
         larger(step->more_formats, 0) * step->kind->format_bits;
}

static double worth(const Step *step) {
  return step->kind ? step->saving / (step->bits + overhead(step)) : -INFINITY;
}

// The best step whose bits are at most `spare`, and that has no overhead unless it is worth `least`.
static Step best_step(const Kinds *kinds, double spare, double least) {
  Step best = {0};
  for (const Kind *kind = kinds->items; kind < END_OF(*kinds); kind++) {
    Step start = {kind};
    for (size_t i = 0; i < kind->groups.count; i++) start.members[kind->groups.items[i]->chosen]++;
    for (; start.first < kind->groups.count; start.end = ++start.first) {
      for (start.format = kind->groups.items[start.first]->chosen; ++start.format < CANDIDATE_COUNT;) {
        for (Step step = start; step.end < kind->groups.count;) {
          raise_next(&step);
          if (count_formats(&step) <= 2 && step.bits <= spare && worth(&step) > worth(&best) &&
              (!overhead(&step) || worth(&step) > least))
            best = step;
        }
      }
    }
  }
  return best;
}

// Returns the bits that this takes.
static double start_from(const Kinds *kinds, size_t format) {
  double bits = 0;
  for (const Kind *kind = kinds->items; kind < END_OF(*kinds); kind++) {
    for (size_t i = 0; i < kind->groups.count; i++) kind->groups.items[i]->chosen = format;
    bits += kind->bits[format] * (double)kind->groups.count;
  }
  return bits;
}

double allocate_bits(Arena *arena, TensorGroup *groups, size_t count, double bits, bool needs_few_kernels) {
  Kinds kinds = list_kinds(arena, groups, count, needs_few_kernels);
  double size = 0;
  for (size_t i = 0; i < count; i++) size += groups[i].size;
  for (Kind *kind = kinds.items; kind < END_OF(kinds); kind++) {
    if (kind->groups.count <= 2) continue; // such as the embedding and the head, which share no kernel
    kind->change_bits = CHANGE_BITS * kind->groups.items[0]->size;
    kind->format_bits = FORMAT_BITS * size / (double)kind->groups.count;
  }

  // Only a budget that 4 bits would exceed starts from 3, whose loss is the hardest to foretell.
  double budget = bits * size, spent = start_from(&kinds, FOUR_BITS);
  if (spent > budget) spent = start_from(&kinds, 0);
  for (;;) {
    Step step = best_step(&kinds, INFINITY, 0);
    double spare = budget - spent;
    if (step.bits > spare)
      step = best_step(&kinds, spare, spare < LAST_SHARE * budget ? NEARLY * worth(&step) : 0);
    if (!step.kind) return spent / size;
    TensorGroup **raised = step.kind->groups.items;
    for (size_t i = step.first; i < step.end; i++) raised[i]->chosen = larger(raised[i]->chosen, step.format);
    spent += step.bits;
  }
}
