// Turns a reply's token bytes into text that is safe to show: whole UTF-8 characters, short of any stop
// string.
#pragma once

#include "runtime/embedded/core/support.h"

// Zero-initialize to start.
typedef struct {
  char *memory; // holds the three arrays
  size_t capacity;
  char *stops; // each with its NUL
  char *held;  // whole characters that may begin a stop string
  char *ready; // what the last call released, and a NUL
  size_t stops_size, held_size, ready_size;
  uint8_t partial[4]; // the start of a character
  uint8_t partial_size;
} ReplyText;

typedef struct {
  const char *const *items;
  size_t count;
} StringList;

// Copies the stop strings of both lists. No token may be longer than `longest_token`.
ingot_status ingot_reply_begin(ReplyText *text, const ingot_allocator *allocator, const StringList stops[2],
                               size_t longest_token, ingot_error *error);

// Adds bytes and sets `ready`; with `last`, nothing is held back. Returns true if a stop string ends the
// reply.
bool ingot_reply_add(ReplyText *text, const char *bytes, size_t size, bool last);
