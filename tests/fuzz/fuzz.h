// What the fuzzers share. Each program has several targets: PROGRAM --TARGET --ARGUMENT... [libFuzzer's
// flags]. tests/fuzz/test_fuzz.py writes their seeds and runs them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  const char *name;
  bool (*run)(const char *data, size_t size); // returns whether the input was accepted
} FuzzTarget;

// Each program defines this. An empty one ends the list.
extern const FuzzTarget FUZZ_TARGETS[];

// Without their dashes, and then NULL.
extern const char *fuzz_arguments[];

// Makes a finding of a broken promise.
#define EXPECT(condition) ((condition) ? (void)0 : fuzz_report(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_report(const char *condition, const char *file, int line);

// A copy to free, of exactly that size, so that AddressSanitizer sees any read past it.
void *fuzz_copy(const void *data, size_t size);

// Reads each byte, for the same reason.
void fuzz_touch(const void *data, size_t size);

// Each new way to be refused joins the corpus, until few inputs get past a parser's first checks. While
// under a tenth do, this replaces the input with an accepted one, picked by `choice`. Returns the size.
size_t fuzz_recall(char *data, size_t size, size_t limit, size_t choice);
