// Many layers of one decode step in a single dispatch, for devices that run all its workgroups at once.
//
// The kernel loops over the layers. Each of a layer's *positions* holds one stage, in one of a few *forms*:
// layers that differ in a format, a window or their way of mixing tokens share the code of all that they have
// in common.
#pragma once

#include "compiler/kernels/attention.h"

// A number that depends on the layer: `base` + `step` * its index in the dispatch, or else from a table.
typedef struct {
  uint32_t base, step;
  const uint32_t *table; // or NULL
  uint32_t table_index;
} PerLayer;

// An activation that a stage receives, or sends.
typedef struct {
  uint32_t activation;
  PerLayer start; // of its mailbox, in words
  PerLayer tag;
  PerLayer to_memory; // of one that it sends: 1 if it must be stored too
  bool is_awaited;    // and whether any layer waits for it
} Link;

typedef LIST(Link) Links;

// Strips in one format, and the workgroups that take them.
typedef struct {
  MatrixShape matrix;
  uint32_t offset; // from the stage's matrix, in 16-byte steps
  uint32_t first_group;
} Piece;

typedef struct {
  const Formula *prologue; // or NULL
  StateShape prologue_state;
  KernelSpec core; // an attention, if it has no formula
  LIST(Piece) pieces;
  uint32_t strips;                      // for each workgroup
  uint32_t input, keys, values, output; // activations
  bool borrows_cache;                   // that an earlier dispatch has completed, so it receives only queries
  uint32_t constants_size;              // the bytes of them that its prologue reads
  uint32_t partials_start;
  uint32_t layers; // that have it
  Links received;  // the oldest first
  Links sent;
} Form;

typedef struct {
  LIST(Form) forms;
  PerLayer form;                                     // its count, if the layer has no stage here
  PerLayer matrix, constants, prologue_state, state; // as the parameters would give them
} Position;

typedef struct ResidentSchedule {
  uint32_t layers, first_tag; // the tag is that of the first layer's results
  LIST(Position) positions;
  Links inputs; // what earlier dispatches left in memory, and the kernel first sends to itself
  LIST(const uint32_t *) tables;
} ResidentSchedule;

// `spec->output` is where the mailboxes are. They must hold no tag that the schedule uses.
KernelBuilder resident_kernel;

// Fills in `strips` and the pieces' workgroups. False if the kernel cannot run a stage of this form.
bool resident_arrange(Form *form);

static inline bool form_is_attention(const Form *form) { return !form->core.formula; }

// Such as a format that a mix gives to only a few layers.
static inline bool form_is_rare(const Position *position, const Form *form) {
  for (const Form *other = position->forms.items; other < END_OF(position->forms); other++)
    if (other->layers > 4 * form->layers) return true;
  return false;
}

static inline bool holds_attention(const Position *position) {
  return form_is_attention(position->forms.items);
}
