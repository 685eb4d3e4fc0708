// What every kernel shares: bindings, parameters, the work buffer's fixed places, and how it is specified.
#pragma once

#include "compiler/base/numbers.h"
#include "compiler/graph/formula.h"
#include "compiler/kernels/collective.h"
#include "compiler/kernels/operand.h"
#include "compiler/quant/decode.h"

enum {
  BINDING_WORK,
  BINDING_STATE,
  BINDING_CONSTANTS, // each stage's gains, biases and the like, in f32
  BINDING_WEIGHTS,
  BINDING_COUNT,
  BINDING_REPORT = BINDING_STATE, // in kernels that bind nothing after it
};

// What differs between layers, so that they share kernels. Offsets count 16-byte steps.
enum {
  PARAMETER_MATRIX,
  PARAMETER_CONSTANTS,
  PARAMETER_STATE,
  PARAMETER_MODE,                     // a kernel's own; but for a gather's, only its low MODE_BITS
  PARAMETER_NUMBER = PARAMETER_STATE, // in kernels with no state: of a draft, or of a tap
  // In a product with experts: those that its buffer of weights holds.
  PARAMETER_FIRST_EXPERT = PARAMETER_STATE,
  PARAMETER_EXPERT_COUNT = PARAMETER_MODE
};

enum { MODE_BITS = 16 };

#define LOG2_E 1.4426950408889634

// The first words of the work buffer.
typedef enum {
  CONTROL_POSITION,
  CONTROL_ROWS,
  CONTROL_CONTEXT,
  CONTROL_ROUND,
  CONTROL_FAULT,
  CONTROL_TEMPERATURE,
  CONTROL_TOP_P,
  CONTROL_TOP_K,
  CONTROL_MIN_P,
  CONTROL_PRESENCE_PENALTY,
  CONTROL_FREQUENCY_PENALTY,
  CONTROL_REPETITION_PENALTY,
  CONTROL_SEED_LOW,
  CONTROL_SEED_HIGH,
  CONTROL_MASKED_DRAFTS,
  CONTROL_WORDS
} ControlWord;

enum {
  MATVEC_ROWS = 8,      // programs of up to this many rows read each weight once, for all rows
  BATCH_ROWS = 32,      // the most sessions in one step
  ROW_TILE_LIMIT = 256, // activations have room for whole tiles of up to this many rows
};

enum {
  PICKS_OFFSET = 128, // after the control words: a token and a status for each row of a verify round
  REPORT_SLOTS = 8,
  REPORT_SLOT_WORDS = 4 + MATVEC_ROWS,
  REPORT_BYTES = REPORT_SLOTS * REPORT_SLOT_WORDS * 4,
  DRAFTS_BYTES = REPORT_SLOTS * MATVEC_ROWS * 4, // they follow the rounds
};

// The words of a batch's row table. The host writes the count of rows and their slots.
enum {
  ROW_TABLE_ROWS,
  ROW_TABLE_SLOTS,
  ROW_TABLE_POSITIONS = ROW_TABLE_SLOTS + BATCH_ROWS,
  ROW_TABLE_WORDS = ROW_TABLE_POSITIONS + BATCH_ROWS,
};

typedef struct {
  const Target *target;
  const struct DraftShape *draft; // the pack's drafter, or NULL
  uint32_t vocabulary;
  uint32_t context, max_context; // kernels are shaped for the first, and right up to the second
  CacheFormat cache_format;
  const Activation *activations;
  // Byte offsets in the work buffer.
  const uint32_t *offsets; // by activation
  uint32_t tokens, counts, bias, banned, draft_banned, logits;
  uint32_t row_table;                        // 0 except in a batch
  uint32_t work_slot_size, report_slot_size; // in a batch
  uint32_t text_rows;                        // 0 unless it is an embedding model; see texts.h
} KernelEnv;

// The strips of a matrix that one dispatch covers. PARAMETER_MATRIX locates `first_strip`.
typedef struct {
  const WeightFormat *format;
  uint32_t first_strip, strips, tiles;
  bool is_head; // it has a row for each token of the vocabulary
} MatrixShape;

// A mixture of experts; see experts.h. All zeros in other kernels.
typedef struct {
  Routing routing;
  uint32_t route;            // its activation
  uint32_t groups, capacity; // the most groups of choices, and the most choices in one
  uint32_t table;            // the groups' byte offset
  bool has_own_inputs;       // each choice reads its own part of the operand
} ExpertShape;

// A ring has `ring_rows` rows, and starts at PARAMETER_STATE. A log has a row for each position of the
// session's context, and starts at `base` + PARAMETER_STATE * that context.
typedef struct {
  uint32_t row_bytes, ring_rows, base;
  uint32_t buffer_size, buffer_growth; // of its whole buffer, in 16-byte steps: fixed, and for each position
} StateShape;

typedef struct {
  uint32_t heads, kv_heads, head_size, head_stride;
  uint32_t window; // 0 for none
  uint32_t sees_whole_block;
  float cap, late_scale;     // as in AttentionScores
  uint32_t has_sinks, sinks; // the second is their offset among the stage's constants
} AttentionShape;

// Many tokens could overwrite rows of a ring that the first of them still have to read, so their row work
// runs once without the ring's stores, and once with only those.
typedef enum { STORES_ALL, STORES_BUT_HISTORY, STORES_ONLY_HISTORY } Stores;

// Equal specs give equal kernels.
typedef struct {
  const KernelEnv *env;
  uint32_t rows;          // the most tokens that the program handles
  uint32_t input, output; // byte offsets in the work buffer
  MatrixShape matrix;
  ExpertShape experts;
  const Formula *formula; // row work, or an epilogue
  const Formula *norm;    // a prologue that the product does itself, or NULL
  const Formula *beside;  // row work that a gather does too, with its constants at PARAMETER_MODE; or NULL
  Lookup lookup;          // of a gather
  Stores stores;
  StateShape state;
  AttentionShape attention;
  const struct RecurrenceSpec *recurrence; // equal ones are the same object
  uint32_t activation, size;               // for the few kernels that copy or clear
  const struct ResidentSchedule *layers;   // of the resident kernel
} KernelSpec;

bool same_matrix_shape(const MatrixShape *a, const MatrixShape *b);
bool same_state_shape(StateShape a, StateShape b);
bool same_attention_shape(const AttentionShape *a, const AttentionShape *b);
bool same_spec(const KernelSpec *a, const KernelSpec *b);

typedef struct {
  KirKernel kernel;
  uint32_t groups[3];
  bool never_overlaps; // with the dispatches around it; see overlap.h
} Launch;

typedef Launch KernelBuilder(Arena *arena, const KernelSpec *spec);

// The tokens of one run of a program.
typedef struct {
  Value position; // of the first
  Value rows, context;
  uint32_t row_table;  // in a batch, which has no one position
  Value slot;          // of one token of a batch, or NULL
  Value state_address; // of that slot
} Step;

// A kernel for one token takes the last, which lets it finish what a prefill began.
Step step_load(const KernelEnv *env, uint32_t most_rows);

Value step_position(Step step, Value token);

// One token of a batch, as a step of its own session. Only that can address a state.
Step step_alone(const KernelEnv *env, Step batch, Value token);

// Where a slot's own buffer lies, if the target has addresses. The batch then binds a table of them, and not
// the buffers end to end. Otherwise NULL.
Value slot_address(const KernelEnv *env, uint32_t binding, Value slot);

Value mode_parameter(void);
Value control_word(ControlWord word);
Array control_words(void); // for a kernel that writes them
Array work_array(KirAccess access, KirType element, uint32_t byte_offset);

typedef struct {
  StateShape shape;
  Value start; // as PARAMETER_STATE gives it
} StateAddress;

// Every address in a state comes from here.
Array state_row(StateAddress state, KirAccess access, KirType element, Step step, Value position);
