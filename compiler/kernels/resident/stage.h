// What the parts of the resident kernel share.
#pragma once

#include "compiler/kernels/resident/prefetch.h"
#include "compiler/kernels/resident/resident.h"

// The kernel, in one turn of its loop.
typedef struct {
  const KernelEnv *env;
  const ResidentSchedule *schedule;
  uint32_t mailboxes; // their byte offset
  Step step;
  Value group, layer;
  Variable patience;
  Array tables; // u32 [table][layer]
  Prefetcher ahead;
  Burst *bursts; // by position
} Resident;

// A form at its position in the present layer.
typedef struct {
  Resident *resident;
  const Position *position;
  const Form *form;
} ResidentStage;

Value per_layer(const Resident *resident, PerLayer number, Value layer);

Mailbox resident_mailbox(const Resident *resident, const Link *link);

// NULL if the list has none for that activation.
const Link *link_find(const Links *links, uint32_t activation);

// For the stage's prologue, or else for its epilogue.
Site stage_site(const ResidentStage *stage, bool is_prologue);

// Fills in the evaluation's inputs that come by mailbox. An invocation that is not `needed` does not wait.
void stage_receive(const ResidentStage *stage, const Evaluation *evaluation, Value needed);

// Starts fetching later stages' weights, but not before `progress` has been computed. A product first waits
// for the burst of the stage before.
void stage_burst(const ResidentStage *stage, Value progress);

// For a product that has sent its results.
void stage_end(const ResidentStage *stage);

// Keeps subgroups from spinning while one of their own workgroup still has results to send.
static inline void prepare_to_wait(void) { barrier(); }

bool resident_arrange_product(Form *form);
Value resident_has_strips(const Resident *resident, const Form *form);
void resident_product(const ResidentStage *stage);

bool resident_arrange_attention(const Form *form);

// The cache is read while the stage before runs. `other` is as for split_attention_begin.
SplitAttention resident_attention_begin(const ResidentStage *stage, Value is_form,
                                        const SplitAttention *other);

// `goes_on` is whether the workgroup has work in the next stage.
void resident_attention_finish(const ResidentStage *stage, SplitAttention *split, Value goes_on);
