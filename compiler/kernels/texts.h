// In an embedding model's pack, the rows of a pass are whole texts laid end to end. PACK_FIELD_TEXT_ROWS says
// where each lies.
#pragma once

#include "compiler/kernels/kernel.h"

// Rows `first` to `last`, in one word. It may be a vector.
static inline Value span_first(Value span) { return bit_and(span, 0xffff); }
static inline Value span_last(Value span) { return shr(span, 16); }

// The span that a token's query sees: of its own text, within the window, and ahead only if `looks_ahead`.
Value text_span_seen(const KernelEnv *env, Value token, uint32_t window, bool looks_ahead);

Value text_segment(const KernelEnv *env, Value token);

// The position that the model takes a token to have, in any pack.
Value model_position(const KernelEnv *env, Step step, Value token);

// What the rows of text number `text` come to at some places of an activation; zeros if there is no such
// text.
Value text_pool(const KernelEnv *env, Pooling pooling, uint32_t activation, uint32_t lanes, Value text,
                Value place);
