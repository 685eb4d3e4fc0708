#include "compiler/kernels/mailbox.h"

#include "runtime/embedded/core/pack_variant.h"

enum { RUN = 32, TAG_MASK = 0xff };

uint32_t mailbox_bytes(uint32_t pairs) { return round_up(pairs, RUN) * 8; }

// Atomics are one word wide. Runs of first halves alternate with runs of second halves, to keep them dense.
static Array words_of(const Mailbox *box, Value index) {
  return advance(work_array(KIR_READ_WRITE, U32, box->region),
                 calc(box->start + index / RUN * 2 * RUN + index % RUN, box->start, index, RUN));
}

void mailbox_send(const Mailbox *box, Value index, Value pair) {
  Array words = words_of(box, index);
  for (uint32_t half = 0; half < 2; half++)
    relaxed_store(words, half * RUN, bit_or(bit_and(bitcast(U32, part(pair, half)), ~0U << 8), box->tag));
}

void mailbox_receive(const Mailbox *box, Value needed, const Value *indices, uint32_t count, Value *pairs) {
  Array *sources = NEW(kir_arena(), Array, count);
  Variable *received = variables(count, filled(U32X2, 0));
  for (uint32_t i = 0; i < count; i++) sources[i] = words_of(box, indices[i]);
  Value checked = choose(needed, TAG_MASK, 0);
  Variable spins = variable(0);
  KIR_LOOP () {
    Value *words = VALUES(count), wrong = value_of(0);
    for (uint32_t i = 0; i < count; i++) {
      words[i] = bit_xor(vec2(relaxed_load(sources[i], 0), relaxed_load(sources[i], RUN)), box->tag);
      wrong = bit_or(wrong, bit_or(part(words[i], 0), part(words[i], 1)));
    }
    for (uint32_t i = 0; i < count; i++) set(received[i], words[i]);
    break_if(eq(bit_and(wrong, checked), 0));
    set(spins, add(spins, 1));
    break_if(gt(spins, box->patience));
  }
  KIR_IF (gt(spins, box->patience)) {
    relaxed_store(work_array(KIR_READ_WRITE, U32, 0), (uint32_t)CONTROL_FAULT,
                  (uint32_t)PACK_ROUND_TIMED_OUT);
    set(box->patience, 0);
  }
  for (uint32_t i = 0; i < count; i++) pairs[i] = bitcast(F32X2, received[i]);
}
