// Writes JSON from a pattern.
#pragma once

#include "runtime/embedded/chat/reply/buffer.h"

// In the pattern, ' stands for ", and these for arguments:
//   %s  a C string, as it is
//   %b  a Buffer *, as it is
//   %t  a const char * and a size_t, as the inside of a string; a byte that is not UTF-8 becomes U+FFFD
//   %u  a uint32_t
//   %f  a double, to nine places
void emit(Vm *vm, Buffer *json, const char *pattern, ...);

// How many of the first bytes are UTF-8.
size_t valid_utf8_size(const char *text, size_t size);
