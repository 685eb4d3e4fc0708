#include "runtime/embedded/core/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ingot_status ingot_fail(ingot_error *error, ingot_status status, const char *format, ...) {
  if (!error) return status;
  ingot_error formatted; // an argument may be the old message
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(formatted.message, sizeof formatted.message, format, arguments);
  va_end(arguments);
  memcpy(error->message, formatted.message, strlen(formatted.message) + 1);
  return status;
}

void *ingot_allocate(const ingot_allocator *allocator, size_t count, size_t size) {
  if (size && count > SIZE_MAX / size) return NULL;
  size_t bytes = count && size ? count * size : 1;
  if (!allocator || !allocator->reallocate) return calloc(1, bytes);
  void *block = allocator->reallocate(allocator->user, NULL, bytes);
  return block ? memset(block, 0, bytes) : NULL;
}

void ingot_release(const ingot_allocator *allocator, void *block) {
  if (!allocator || !allocator->reallocate)
    free(block);
  else if (block)
    allocator->reallocate(allocator->user, block, 0);
}

ingot_status ingot_adopt(void *own, size_t own_size, const void *given, ingot_error *error) {
  if (!given) return INGOT_OK;
  size_t size = *(const size_t *)given;
  if (size < sizeof size || size > 4096)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "set the struct's `size` member to its sizeof");
  for (size_t i = own_size; i < size; i++)
    if (((const char *)given)[i])
      return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "an option is newer than libingot " INGOT_VERSION);
  memcpy(own, given, size < own_size ? size : own_size);
  return INGOT_OK;
}
