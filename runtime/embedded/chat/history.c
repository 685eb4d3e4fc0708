#include "runtime/embedded/chat/history.h"

#include "runtime/embedded/chat/template/messages.h"
#include "runtime/embedded/core/base.h"

#include <string.h>

enum { VERSION = 1 };
static const char HEADER[] = "{\"format\": \"ingot-chat\", \"version\": 1}\n", CLOSER[] = "\n]\n";

bool begins_exchange(Value messages, uint32_t index) {
  if (has_role(messages.items[index], "user")) return true;
  if (has_role(messages.items[index], "system")) return false;
  while (index && has_role(messages.items[index - 1], "system")) index--;
  return index == 0;
}

void history_set(Vm *vm, History *history, Value messages) {
  HistoryEntry *entries = vm_allocate(vm, messages.count, sizeof *entries);
  Buffer text = {0};
  buffer_add_text(vm, &text, HEADER);
  buffer_add_text(vm, &text, "[");
  for (uint32_t i = 0; i < messages.count && !vm->status; i++) {
    buffer_add_text(vm, &text, i ? ",\n" : "\n");
    buffer_add_json(vm, &text, messages.items[i]);
    entries[i] = (HistoryEntry){text.size, begins_exchange(messages, i)};
  }
  if (vm->status) return;

  size_t entries_size = messages.count * sizeof *entries;
  HistoryEntry *block = ingot_allocate(&vm->allocator, 1, entries_size + text.size + sizeof CLOSER);
  if (!block) {
    vm_fail(vm, INGOT_ERROR_MEMORY, "out of host memory");
    return;
  }
  history_free(history, &vm->allocator);
  history->entries = memcpy(block, entries, entries_size);
  history->text = memcpy(block + messages.count, text.bytes, text.size);
  history_truncate(history, messages.count);
}

void history_free(History *history, const ingot_allocator *allocator) {
  ingot_release(allocator, history->entries);
}

void history_truncate(History *history, size_t count) {
  size_t end = count ? history->entries[count - 1].end : strlen(HEADER) + strlen("[");
  memcpy(history->text + end, CLOSER, sizeof CLOSER);
  history->size = end + strlen(CLOSER);
  history->count = count;
}

const char *history_messages(const History *history, size_t *size) {
  *size = history->size - strlen(HEADER);
  return history->text + strlen(HEADER);
}

Value history_parse(Vm *vm, const char *text, size_t size) {
  vm_allow(vm, size);
  const char *line_end = memchr(text, '\n', size);
  size_t header_size = line_end ? (size_t)(line_end - text) : size;
  Value header = parse_json(vm, text, header_size), version = member(header, "version");
  if (!string_is(member(header, "format"), "ingot-chat") || version.type != VALUE_INTEGER)
    return vm_reject(vm, "this is not a saved chat");
  if (version.integer != VERSION)
    return vm_fail(vm, INGOT_ERROR_UNSUPPORTED,
                   "the saved chat has version %lld, and this library reads version %d",
                   (long long)version.integer, VERSION);
  Value messages = parse_json(vm, text + header_size, size - header_size);
  return messages.type == VALUE_LIST ? messages : vm_reject(vm, "the saved chat is cut short or damaged");
}
