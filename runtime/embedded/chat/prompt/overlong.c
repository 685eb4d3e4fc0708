#include "runtime/embedded/chat/prompt/overlong.h"

#include "runtime/embedded/chat/template/text.h"

// Cutting a text changes only the tokens near the cut, so a start with twice the context's tokens settles it.
enum { MARGIN = 256, FIRST_CHARACTERS_PER_TOKEN = 8, GROWTH = 4 };

static size_t count_tokens(Vm *parent, const ingot_pack *pack, Value text) {
  Vm vm = vm_fork(parent);
  size_t size, count = 0;
  const char *bytes = string_to_utf8(&vm, text, &size);
  uint32_t *tokens = NULL;
  if (!vm.status) vm.status = ingot_tokenize(pack, bytes, size, NULL, 0, &tokens, &count, vm.error);
  ingot_tokens_free(pack, tokens);
  vm_join(parent, &vm);
  return count;
}

void refuse_overlong(Vm *vm, const ingot_pack *pack, Value text) {
  if (text.type != VALUE_STRING) return;
  uint32_t context = ingot_pack_describe(pack)->max_context;
  uint64_t too_many = 2 * (uint64_t)context + MARGIN;
  for (uint64_t size = FIRST_CHARACTERS_PER_TOKEN * too_many; size < text.count && !vm->status;
       size *= GROWTH)
    if (count_tokens(vm, pack, string_slice(text, 0, (uint32_t)size)) > too_many)
      vm_fail(vm, INGOT_ERROR_CONTEXT, "the prompt has over %u tokens, but the pack's context holds %u",
              2 * context, context);
}
