// What every kernel shares: bindings, parameters, the work buffer's fixed places, and how it is specified.
#pragma once

#include "compiler/base/numbers.h"
#include "compiler/graph/stages.h"
#include "compiler/quant/decode.h"
#include "compiler/recipe/draft_config.h"
#include "compiler/targets/target.h"

enum {
  BINDING_WORK,
  BINDING_STATE,
  BINDING_CONSTANTS, // the RoPE table, then each stage's gains and biases
  BINDING_WEIGHTS,
  BINDING_COUNT,
  BINDING_REPORT = BINDING_STATE, // in kernels that bind nothing after it
};

// What differs between layers, so that they share kernels. Offsets count 16-byte steps.
enum {
  PARAMETER_MATRIX,
  PARAMETER_NORM,
  PARAMETER_PLANE,
  PARAMETER_LAYERS,
  PARAMETER_MODE = PARAMETER_LAYERS
};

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
  ROW_TILE_LIMIT = 256, // activations have room for whole tiles of up to this many rows
};

enum {
  PICKS_OFFSET = 128, // after the control words: a token and a status for each row of a verify round
  REPORT_SLOTS = 8,
  REPORT_SLOT_WORDS = 4 + MATVEC_ROWS,
  REPORT_BYTES = REPORT_SLOTS * REPORT_SLOT_WORDS * 4,
  DRAFTS_BYTES = REPORT_SLOTS * MATVEC_ROWS * 4, // they follow the rounds
};

typedef struct {
  const Target *target;
  const ModelConfig *model;
  const DraftConfig *draft; // the pack's drafter, or NULL
  bool sees_whole_block;    // attention has no causal mask among a program's rows

  uint32_t context;
  uint32_t hidden_stride, head_stride; // padded lengths
  // Byte offsets in the work buffer.
  uint32_t tokens, counts, bias, banned, draft_banned, logits, residual, attended, mailboxes;
} KernelEnv;

// The strips of a matrix that one dispatch covers. PARAMETER_MATRIX locates `first_strip`.
typedef struct {
  const WeightFormat *format;
  StageKind kind;
  uint32_t first_strip, strips, tiles;
  bool has_bias; // it follows the norm's gains
} MatrixShape;

enum { LAYER_QKV, LAYER_OUTPUT, LAYER_GATED, LAYER_DOWN, LAYER_MATRICES };

// A layer, for the resident kernel. Offsets are from the layer's first matrix and norm, in 16-byte steps.
typedef struct {
  MatrixShape matrices[LAYER_MATRICES];
  uint32_t matrix_offsets[LAYER_MATRICES], norm_offsets[LAYER_MATRICES];
  uint32_t matrix_stride, norm_stride;
} LayerShape;

// Equal specs give equal kernels.
typedef struct {
  const KernelEnv *env;
  const LayerShape *layer;
  MatrixShape matrix;
  uint32_t rows;          // the most that the program handles
  uint32_t input, output; // byte offsets in the work buffer
  bool from_last_row;     // the one input row is the last live row of a prefill
} KernelSpec;

bool same_layer_shape(const LayerShape *a, const LayerShape *b);
bool same_spec(const KernelSpec *a, const KernelSpec *b);

typedef struct {
  KirKernel kernel;
  uint32_t groups[3];
} Launch;

typedef Launch KernelBuilder(Arena *arena, const KernelSpec *spec);

// The control words that most kernels read.
typedef struct {
  Value position, rows, context;
} Step;

Step step_load(uint32_t most_rows);
Value control_word(ControlWord word);
Array control_words(void); // for a kernel that writes them
Array work_array(KirAccess access, KirType element, uint32_t byte_offset);

// The invocation's index in its workgroup. With subgroups, each subgroup has consecutive indices.
Value thread_index(const Target *target, uint32_t threads);

// Combines a scalar over the workgroup, with KIR_ADD, KIR_MIN or KIR_MAX. Every invocation gets the result.
Value group_reduce(const Target *target, uint32_t threads, KirOp op, Value value);

// Combines a value over each `width` neighbouring lanes of a subgroup, all of which must take part.
Value lanes_reduce(KirOp op, uint32_t width, Value value);

// A variable for words that are loaded one turn of a loop before their use. If its every value came straight
// from a load, drivers would merge those loads at the top of the loop, where they would no longer be early.
Variable prefetch_variable(Value first_words);

// A zero that is not known until `value` is, which holds back any address that it is added to.
Value zero_after(Value value);

Value sum_of_parts(Value vector);

// What RMS norm multiplies a row by.
Value inverse_rms(const KernelEnv *env, Value sum_of_squares);

// Operands are the f16 inputs of matrix products. They are stored in tiles of 8 rows by 64 columns, in the
// order in which a subgroup loads them. This is the u32x4 index of columns 8 * `run` to 8 * `run` + 7.
Value operand_index(uint32_t tiles, Value row, Value run);
Value operand_word_index(uint32_t tiles, Value row, Value pair);

// Between f32x4 and words of f16 pairs. `half` picks the first or second two of the words.
Value unpack_run(Value words, uint32_t half);
Value pack_quad(Value quad);
Value pack_run(Value low_quad, Value high_quad);
