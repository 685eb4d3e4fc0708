// A conversation's messages, kept as the text of its saved form: a header line, and then a JSON array.
#pragma once

#include "runtime/embedded/chat/reply/buffer.h"

typedef struct {
  uint32_t end; // in the text
  bool begins_exchange;
} HistoryEntry;

typedef struct {
  HistoryEntry *entries; // one allocation, with the text after the entries
  char *text;
  size_t size, count;
} History;

// Replaces the history with a list of messages, unless the Vm has failed or fails.
void history_set(Vm *vm, History *history, Value messages);
void history_free(History *history, const ingot_allocator *allocator);

// Keeps the first `count` messages.
void history_truncate(History *history, size_t count);

// The text of the array.
const char *history_messages(const History *history, size_t *size);

// The messages in the text of a history, which is untrusted.
Value history_parse(Vm *vm, const char *text, size_t size);

// An exchange begins at a user's message, or at the first that is not one of the leading system messages.
bool begins_exchange(Value messages, uint32_t index);
