#include "compiler/kernels/texts.h"

#include "compiler/kernels/activation.h"
#include "runtime/embedded/core/pack_variant.h"

#include <stddef.h>

static Value row_word(const KernelEnv *env, Value row, size_t offset) {
  Array rows = rows_of(work_array(KIR_READ_ONLY, U32, env->text_rows), sizeof(PackTextRow) / 4);
  return load(at(rows, row), (uint32_t)offset / 4);
}

static Value own_span(const KernelEnv *env, Value token) {
  return row_word(env, token, offsetof(PackTextRow, first));
}

Value text_span_seen(const KernelEnv *env, Value token, uint32_t window, bool looks_ahead) {
  Value own = own_span(env, token), first = span_first(own), last = looks_ahead ? span_last(own) : token;
  if (window) {
    first = max(first, sub(max(token, window - 1), window - 1));
    last = min(last, add(token, window - 1));
  }
  return bit_or(first, shl(last, 16));
}

Value text_segment(const KernelEnv *env, Value token) {
  return row_word(env, token, offsetof(PackTextRow, segment));
}

Value model_position(const KernelEnv *env, Step step, Value token) {
  return env->text_rows ? sub(token, span_first(own_span(env, token))) : step_position(step, token);
}

Value text_pool(const KernelEnv *env, Pooling pooling, uint32_t activation, uint32_t lanes, Value text,
                Value place) {
  Value span = row_word(env, text, offsetof(PackTextRow, text_first));
  Value first = span_first(span), end = span_last(span), last = sub(max(end, 1), 1);
  Value one =
      activation_load(env, activation, KIR_READ_ONLY, lanes, pooling == POOL_LAST ? last : first, place);
  if (pooling == POOL_FIRST || pooling == POOL_LAST) return choose(lt(first, end), one, 0);
  Variable total = variable(choose(lt(first, end), one, 0));
  KIR_FOR (row, add(first, 1), end, 1) {
    Value next = activation_load(env, activation, KIR_READ_ONLY, lanes, row, place);
    set(total, pooling == POOL_MAX ? max(total, next) : add(total, next));
  }
  return pooling == POOL_MAX ? value_of(total) : quot(total, convert(KIR_F32, max(sub(end, first), 1)));
}
