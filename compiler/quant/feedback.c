// A strip's 16 rows are rounded side by side, as the lanes of a vector.
#include "compiler/quant/feedback.h"

#include "compiler/base/arithmetic.h"
#include "compiler/base/lane_product.h"

#include <math.h>
#include <stdlib.h>

// The gap keeps rows from sharing a set of the cache.
static size_t stride_of(const Feedback *feedback) { return feedback->width + PRODUCT_LANES; }

Feedback feedback_new(Arena *arena, uint32_t first, uint32_t width) {
  Feedback feedback = {first, width, NEW(arena, uint32_t, width), NEW(arena, float, width)};
  feedback.carries = NEW(arena, float, width *stride_of(&feedback));
  return feedback;
}

typedef struct {
  float peaks[3];      // of the moments in the column's group, in its run, and in itself
  uint32_t numbers[3]; // of the same
} Rank;

static int compare_ranks(const void *a, const void *b) {
  const Rank *first = a, *second = b;
  for (size_t i = 0; i < COUNT_OF(first->peaks); i++) {
    if (first->peaks[i] != second->peaks[i]) return first->peaks[i] > second->peaks[i] ? -1 : 1;
    if (first->numbers[i] != second->numbers[i]) return first->numbers[i] < second->numbers[i] ? -1 : 1;
  }
  return 0;
}

// The columns with the largest inputs go first, while most others can still make up for them. Those that
// share a scale stay together.
static void choose_order(Arena *arena, const Feedback *feedback, const float *moments) {
  static const uint32_t sizes[] = {FEEDBACK_COLUMNS, CODE_RUN, 1};
  size_t width = feedback->width;
  Rank *ranks = NEW(arena, Rank, width);
  for (uint32_t column = 0; column < width; column++) {
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
      uint32_t first = ranks[column].numbers[i] = column - column % sizes[i];
      for (size_t other = first; other < first + sizes[i]; other++)
        ranks[column].peaks[i] = larger(ranks[column].peaks[i], moments[other * width + other]);
    }
  }
  qsort(ranks, width, sizeof *ranks, compare_ranks);
  for (size_t i = 0; i < width; i++) feedback->order[i] = ranks[i].numbers[2];
}

// Finds 16 rows of M, from the later ones. `band` has their moments, as [column][row].
static void factor_band(const Feedback *feedback, size_t first, float *band, float *later) {
  size_t stride = stride_of(feedback), end = first + PRODUCT_LANES;
  for (size_t row = end; row < feedback->width; row++)
    for (size_t i = 0; i < PRODUCT_LANES; i++)
      later[(row - end) * PRODUCT_LANES + i] =
          -feedback->costs[row] * feedback->carries[row * stride + first + i];
  multiply_lanes(later, feedback->width - end, (Factors){feedback->carries + end * stride, 1, stride}, end,
                 band);
  for (size_t row = end; row-- > first;) {
    float *own = feedback->carries + row * stride;
    for (size_t i = 0; i <= row; i++) own[i] = band[i * PRODUCT_LANES + row - first];
    for (size_t done = row + 1; done < end; done++) {
      const float *other = feedback->carries + done * stride;
      add_scaled(own, other, -feedback->costs[done] * other[row], row + 1);
    }
    feedback->costs[row] = own[row];
    for (size_t i = 0; i < row; i++) own[i] /= own[row];
  }
}

void feedback_factor(const Feedback *feedback, const float *moments) {
  Arena arena = {0};
  size_t width = feedback->width;
  float *band = NEW(&arena, float, width *PRODUCT_LANES), *later = NEW(&arena, float, width *PRODUCT_LANES);
  choose_order(&arena, feedback, moments);
  for (size_t end = width; end; end -= PRODUCT_LANES) {
    size_t first = end - PRODUCT_LANES;
    for (size_t row = 0; row < PRODUCT_LANES; row++)
      for (size_t i = 0; i < end; i++)
        band[i * PRODUCT_LANES + row] = moments[feedback->order[first + row] * width + feedback->order[i]];
    factor_band(feedback, first, band, later);
  }
  arena_free(&arena);
}

bool format_takes_feedback(const WeightFormat *format) {
  return format->quantize == quantize_by_search || format->superblock;
}

// Unrolled, these loops would no longer be vectors.
#define EACH(lane, count) _Pragma("GCC unroll 1") for (size_t lane = 0; lane < (count); lane++)

// Several scales are tried at once, since each must wait for its previous column.
enum { AT_ONCE = 4, TRIAL_LANES = AT_ONCE * STRIP_ROWS };

_Static_assert((int)STRIP_ROWS == PRODUCT_LANES, "a strip's rows are the lanes of its products");

// The columns that share a scale, in the order of rounding.
typedef struct {
  const WeightFormat *format;
  const float *costs, *carries; // from the group's own first row and column on
  size_t stride;
  float ideal[FEEDBACK_COLUMNS][STRIP_ROWS];             // the weights that would cancel all errors so far
  float scale_base[STRIP_ROWS], offset_base[STRIP_ROWS]; // with superblocks

  // The best rounding so far.
  float scale[STRIP_ROWS], offset[STRIP_ROWS], cost[STRIP_ROWS], levels[FEEDBACK_COLUMNS][STRIP_ROWS];
} Group;

typedef struct {
  float scale[TRIAL_LANES], offset[TRIAL_LANES], cost[TRIAL_LANES], levels[FEEDBACK_COLUMNS][TRIAL_LANES];
} Trial;

INLINED void round_to_levels(const WeightFormat *format, const float *restrict values,
                             float *restrict levels) {
  uint32_t count = 1U << format->bits;
  if (format->table) {
    EACH (lane, TRIAL_LANES) levels[lane] = format->table[0];
    for (size_t code = 1; code < count; code++) {
      float level = format->table[code], border = ((float)format->table[code - 1] + level) / 2;
      EACH (lane, TRIAL_LANES) levels[lane] = select_float(values[lane] > border, level, levels[lane]);
    }
    return;
  }
  float zero = (float)format->zero, most = (float)(count - 1) - zero;
  if (format->levels == LEVELS_COMPANDED)
    EACH (lane, TRIAL_LANES)
      levels[lane] = expand(nearest_whole(compress(values[lane], zero), -zero, most), zero);
  else
    EACH (lane, TRIAL_LANES) levels[lane] = nearest_whole(values[lane], -zero, most);
}

WIDEST_VECTORS static void run_trial(const Group *restrict group, Trial *restrict trial) {
  enum { VECTORS = TRIAL_LANES / LANES };
  float misses[FEEDBACK_COLUMNS][TRIAL_LANES], inverse[TRIAL_LANES];
  EACH (lane, TRIAL_LANES) {
    inverse[lane] = select_float(trial->scale[lane] != 0, 1 / trial->scale[lane], 0);
    trial->cost[lane] = 0;
  }
  for (size_t j = 0; j < group->format->group; j++) {
    float ideal[TRIAL_LANES], carried[TRIAL_LANES], scaled[TRIAL_LANES], *levels = trial->levels[j];
    Lanes sums[VECTORS] = {0};
    for (size_t i = 0; i < j; i++) {
#pragma GCC unroll 8
      for (size_t k = 0; k < VECTORS; k++)
        sums[k] += ((const Lanes *)misses[i])[k] * group->carries[j * group->stride + i];
    }
#pragma GCC unroll 8
    for (size_t k = 0; k < VECTORS; k++) {
      ((Lanes *)carried)[k] = sums[k];
      ((Lanes *)ideal)[k] = ((const Lanes *)group->ideal[j])[k % (STRIP_ROWS / LANES)];
    }
    EACH (lane, TRIAL_LANES)
      scaled[lane] = (ideal[lane] + carried[lane] - trial->offset[lane]) * inverse[lane];
    round_to_levels(group->format, scaled, levels);
    EACH (lane, TRIAL_LANES) {
      float miss = misses[j][lane] = ideal[lane] - (levels[lane] * trial->scale[lane] + trial->offset[lane]);
      trial->cost[lane] += group->costs[j] * (miss + carried[lane]) * (miss + carried[lane]);
    }
  }
}

WIDEST_VECTORS static void keep_best(Group *restrict group, const Trial *restrict trial) {
  for (size_t first = 0; first < TRIAL_LANES; first += STRIP_ROWS) {
    int wins[STRIP_ROWS];
    EACH (row, STRIP_ROWS) {
      wins[row] = trial->cost[first + row] < group->cost[row];
      group->cost[row] = select_float(wins[row], trial->cost[first + row], group->cost[row]);
      group->scale[row] = select_float(wins[row], trial->scale[first + row], group->scale[row]);
      group->offset[row] = select_float(wins[row], trial->offset[first + row], group->offset[row]);
    }
    for (size_t j = 0; j < group->format->group; j++)
      EACH (row, STRIP_ROWS)
        group->levels[j][row] = select_float(wins[row], trial->levels[j][first + row], group->levels[j][row]);
  }
}

// What the search finds, with no feedback within the group.
static void fit_plainly(const Group *group, float scale[STRIP_ROWS], float offset[STRIP_ROWS]) {
  enum { MOST = STRIP_ROWS * FEEDBACK_COLUMNS };
  uint32_t width = group->format->group;
  float values[MOST], scales[MOST / CODE_RUN], offsets[MOST / CODE_RUN];
  uint8_t codes[MOST];
  Strip strip = {group->format, width, width, .values = values, .codes = {codes, scales, offsets}};
  for (size_t row = 0; row < STRIP_ROWS; row++) {
    for (size_t j = 0; j < width; j++) values[row * width + j] = group->ideal[j][row];
    strip.importance[row] = group->costs;
  }
  quantize_by_search(&strip);
  if (!group->format->superblock) strip_avoid_subnormals(&strip);
  for (size_t row = 0; row < STRIP_ROWS; row++) {
    scale[row] = scales[row * width / CODE_RUN];
    offset[row] = offsets[row * width / CODE_RUN];
  }
}

// The nearest scales or offsets that the format can store.
static void make_storable(const WeightFormat *format, const float *bases, float *values) {
  if (format->superblock)
    EACH (row, STRIP_ROWS)
      values[row] = multiple_value(format, nearest_multiple(format, values[row], bases[row]), bases[row]);
  else
    EACH (row, STRIP_ROWS) values[row] = round_to_half(values[row]);
}

// The scales lie around the plain fit's, and move the outermost level over a `range` of a few steps.
static void round_group(Group *group, uint32_t tries) {
  float scale[STRIP_ROWS], offset[STRIP_ROWS], middle = (float)((1U << group->format->bits) - 1) / 2;
  fit_plainly(group, scale, offset);
  float range = 1 + (float)tries / 16;
  for (size_t row = 0; row < STRIP_ROWS; row++) group->cost[row] = INFINITY;
  for (uint32_t first = 0; first < tries; first += AT_ONCE) {
    Trial trial;
    for (uint32_t i = 0; i < AT_ONCE; i++) {
      int32_t away = (int32_t)(first + i + 1) / 2 * (i % 2 ? -1 : 1);
      float factor = 1 + range * (float)away / (float)tries / middle,
            shift = group->format->has_offsets ? middle : 0;
      float *scales = trial.scale + i * STRIP_ROWS, *offsets = trial.offset + i * STRIP_ROWS;
      EACH (row, STRIP_ROWS) scales[row] = scale[row] * factor;
      make_storable(group->format, group->scale_base, scales);
      EACH (row, STRIP_ROWS) offsets[row] = offset[row] + (scale[row] - scales[row]) * shift;
      make_storable(group->format, group->offset_base, offsets);
    }
    run_trial(group, &trial);
    keep_best(group, &trial);
  }
}

// `errors` has those of the columns before `first`, and then the group's weights.
WIDEST_VECTORS static void find_ideal(const Feedback *feedback, size_t first, const float *errors,
                                      Group *group) {
  float pulls[FEEDBACK_COLUMNS][STRIP_ROWS] = {0};
  multiply_lanes(errors, first, (Factors){feedback->carries + first * group->stride, group->stride, 1},
                 group->format->group, (float *)pulls);
  for (size_t j = 0; j < group->format->group; j++) {
    for (size_t later = j + 1; later < group->format->group; later++)
      add_scaled(pulls[later], pulls[j], -group->carries[later * group->stride + j], STRIP_ROWS);
    EACH (row, STRIP_ROWS) group->ideal[j][row] = errors[(first + j) * STRIP_ROWS + row] + pulls[j][row];
  }
}

// Turns the group's weights into their errors.
static void store_group(const Group *group, const uint32_t *columns, float *errors, Codes codes,
                        size_t width) {
  const WeightFormat *format = group->format;
  for (size_t j = 0; j < format->group; j++)
    EACH (row, STRIP_ROWS)
      errors[j * STRIP_ROWS + row] -= group->levels[j][row] * group->scale[row] + group->offset[row];
  for (size_t row = 0; row < STRIP_ROWS; row++) {
    for (size_t j = 0; j < format->group; j++)
      codes.codes[row * width + columns[j]] = nearest_code(format, group->levels[j][row]);
    for (size_t j = 0; j < format->group; j += CODE_RUN) {
      codes.scales[(row * width + columns[j]) / CODE_RUN] = group->scale[row];
      codes.offsets[(row * width + columns[j]) / CODE_RUN] = group->offset[row];
    }
  }
}

void feedback_round(const Feedback *feedback, uint32_t tries, Strip *strip) {
  Arena arena = {0};
  float *errors = NEW(&arena, float, (size_t)feedback->width *STRIP_ROWS);
  for (size_t row = 0; row < STRIP_ROWS; row++)
    for (size_t j = 0; j < feedback->width; j++)
      errors[j * STRIP_ROWS + row] = strip->values[row * strip->width + feedback->first + feedback->order[j]];
  Group group = {strip->format, .stride = stride_of(feedback)};
  for (size_t first = 0; first < feedback->width; first += strip->format->group) {
    group.costs = feedback->costs + first;
    group.carries = feedback->carries + first * group.stride + first;
    for (size_t row = 0; row < STRIP_ROWS; row++) {
      Codes run = codes_after(strip_row_codes(strip, row),
                              feedback->first + feedback->order[first] / CODE_RUN * CODE_RUN);
      group.scale_base[row] = *run.scale_bases;
      group.offset_base[row] = *run.offset_bases;
    }
    find_ideal(feedback, first, errors, &group);
    round_group(&group, tries);
    store_group(&group, feedback->order + first, errors + first * STRIP_ROWS,
                codes_after(strip->codes, feedback->first), strip->width);
  }
  arena_free(&arena);
}
