#include "compiler/tune/sweeps.h"

#include "compiler/base/numbers.h"

#include <string.h>

static const Workload CHAIN = {
    {{WORK_DECODE, 24, DEEPEST, 1}, {WORK_SCORE, 64, 1024, 0.5}, {WORK_DECODE, 24, 64, 1}}};
static const Workload ROWS = {{{WORK_SCORE, 64, 1024, 1}}};
static const Workload RESIDENT = {{{WORK_DECODE, 32, DEEPEST, 1}, {WORK_DECODE, 32, 64, 1}},
                                  .resident = true};
static const Workload PREFILL = {{{WORK_PREFILL, 1024, DEEPEST, 1},
                                  {WORK_PREFILL, 128, DEEPEST, 0.5},
                                  {WORK_PREFILL, 1024, 0, 1},
                                  {WORK_PREFILL, 128, 0, 1}}};
static const Workload HEAD = {{{WORK_DECODE, 32, 0, 1}, {WORK_SCORE, 64, 0, 0.5}}, .whole_vocabulary = true};
static const Workload SAMPLER = {{{WORK_SAMPLE, 32, 0, 1}}, .whole_vocabulary = true};

const Workload OVERALL_WORKLOAD = {{{WORK_DECODE, 32, DEEPEST, 1},
                                    {WORK_PREFILL, 1024, DEEPEST, 0.5},
                                    {WORK_SCORE, 64, 1024, 0.5},
                                    {WORK_DECODE, 32, 64, 1},
                                    {WORK_PREFILL, 1024, 0, 0.5},
                                    {WORK_PREFILL, 128, 0, 0.5}},
                                   .resident = true};

// Only with real fragments does the runtime check that the device can hold all the workgroups at once.
static bool may_be_resident(const Target *target) { return target->arithmetic == ARITHMETIC_FRAGMENTS; }

static bool is_resident(const Target *target) { return target->resident_groups > 0; }

static bool is_solo(const Target *target) { return target->solo_rows > 0; }

#define AXIS(key, ...)                                                                                       \
  { #key, (const uint32_t[]){__VA_ARGS__ }, COUNT_OF(((const uint32_t[]){__VA_ARGS__})) }

static const Sweep table[] = {
    {&CHAIN, {AXIS(matvec_threads, 64, 128, 256, 512, 1024)}},
    {&CHAIN, {AXIS(matvec_groups, 64, 128, 256, 384, 768)}},
    {&CHAIN, {AXIS(matvec_registers, 10, 20, 30, 40, 60)}},
    {&ROWS, {AXIS(rows_threads, 64, 128, 256, 512)}},
    {&ROWS, {AXIS(rows_groups, 32, 64, 128, 256, 384, 768)}},
    {&ROWS, {AXIS(rows_registers, 20, 40, 60, 120)}},
    {&CHAIN, {AXIS(attention_threads, 64, 128, 256, 512)}},
    {&CHAIN, {AXIS(attention_groups, 16, 32, 64, 128, 256)}},
    {&CHAIN, {AXIS(attention_block, 0, 64, 128, 256)}, uses_fragments},
    {&HEAD, {AXIS(head_threads, 64, 128, 256, 512)}},
    {&HEAD, {AXIS(head_strips, 1, 2, 4, 8)}},
    {&SAMPLER, {AXIS(sampler_threads, 128, 256, 512, 1024)}},
    {&PREFILL, {AXIS(gemm_threads, 64, 128, 256), AXIS(gemm_rows, 64, 128, 256)}},
    {&PREFILL, {AXIS(gemm_tokens, 32, 64, 128)}},
    {&PREFILL, {AXIS(gemm_groups, 32, 64, 128, 256, 512)}},
    {&PREFILL, {AXIS(gemm_registers, 16, 24, 32, 48)}},
    {&PREFILL, {AXIS(flash_threads, 64, 128, 256)}},
    {&PREFILL, {AXIS(flash_rows, 8, 16, 32, 64, 128)}},
    {&PREFILL, {AXIS(flash_block, 16, 32, 64, 128)}},
    {&OVERALL_WORKLOAD, {AXIS(solo_rows, 4, 8, 16)}, is_solo},
    {&PREFILL, {AXIS(solo_tokens, 2, 4, 8)}, is_solo},
    {&RESIDENT, {AXIS(resident_groups, 0, 16, 32, 48, 64, 96, 128)}, may_be_resident},
    {&RESIDENT,
     {AXIS(resident_threads, 256, 512), AXIS(resident_registers, 40, 60, 70, 80, 90)},
     is_resident},
    {&RESIDENT, {AXIS(ahead_kib, 32, 48, 64, 80)}, is_resident},
    {&RESIDENT, {AXIS(resident_unroll, 16, 32, 64)}, is_resident},

    {&RESIDENT, {AXIS(resident_block, 0, 64, 128, 256)}, is_resident},
};

const Sweep *sweep_table(size_t *count) {
  *count = COUNT_OF(table);
  return table;
}

bool sweep_has_key(const char *key) {
  for (size_t i = 0; i < COUNT_OF(table); i++)
    for (size_t j = 0; j < MOST_AXES && table[i].axes[j].key; j++)
      if (!strcmp(table[i].axes[j].key, key)) return true;
  return false;
}

const char *sweep_key_names(Arena *arena) {
  const char *names = "";
  for (size_t i = 0; i < COUNT_OF(table); i++)
    for (size_t j = 0; j < MOST_AXES && table[i].axes[j].key; j++)
      names = arena_format(arena, "%s%s%s", names, *names ? ", " : "", table[i].axes[j].key);
  return names;
}

size_t workload_size(const Workload *workload) {
  size_t count = 0;
  while (count < MOST_MEASURES && workload->measures[count].tokens) count++;
  return count;
}

static bool has_measure(const Workload *workload, Measure measure) {
  for (size_t i = 0; i < workload_size(workload); i++) {
    const Measure *other = &workload->measures[i];
    if (other->work == measure.work && other->tokens == measure.tokens && other->depth == measure.depth)
      return true;
  }
  return false;
}

Workload workload_fit(const Workload *workload, uint32_t context) {
  Workload fitted = *workload;
  memset(fitted.measures, 0, sizeof fitted.measures);
  for (size_t i = 0; i < workload_size(workload); i++) {
    Measure measure = workload->measures[i];
    measure.tokens = smaller(measure.tokens, context);
    measure.depth = smaller(measure.depth, context - measure.tokens);
    if (!has_measure(&fitted, measure)) fitted.measures[workload_size(&fitted)] = measure;
  }
  return fitted;
}
