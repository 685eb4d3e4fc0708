#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 8, MOST_KEPT = 64 };

const char *fuzz_arguments[MOST_ARGUMENTS + 1];
static const FuzzTarget *target = FUZZ_TARGETS;
static size_t ran, accepted;
static struct {
  void *data;
  size_t size;
} kept[MOST_KEPT];

void fuzz_report(const char *condition, const char *file, int line) {
  fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
  abort();
}

void *fuzz_copy(const void *data, size_t size) {
  void *copy = malloc(size ? size : 1);
  EXPECT(copy);
  return memcpy(copy, data, size);
}

void fuzz_touch(const void *data, size_t size) {
  if (size) free(fuzz_copy(data, size));
}

// The first half holds the earliest accepted inputs, seeds among them, and the second half the latest.
static void keep(const char *data, size_t size) {
  size_t half = MOST_KEPT / 2, slot = accepted < half ? accepted : half + accepted % half;
  free(kept[slot].data);
  kept[slot].data = fuzz_copy(data, size);
  kept[slot].size = size;
  accepted++;
}

size_t fuzz_recall(char *data, size_t size, size_t limit, size_t choice) {
  if (!accepted || accepted * 10 >= ran) return size;
  size_t slot = choice % (accepted < MOST_KEPT ? accepted : MOST_KEPT);
  if (kept[slot].size > limit) return size;
  memcpy(data, kept[slot].data, kept[slot].size);
  return kept[slot].size;
}

// A fuzzer whose every input is refused at the door tests little.
static void report_accepted(void) { fprintf(stderr, "accepted_units: %zu\n", accepted); }

// libFuzzer passes over flags with two dashes.
int LLVMFuzzerInitialize(const int *count, char ***arguments) { // NOLINT(*-identifier-naming)
  EXPECT(*count > 1 && strncmp((*arguments)[1], "--", 2) == 0);
  while (target->name && strcmp(target->name, (*arguments)[1] + 2) != 0) target++;
  EXPECT(target->name);
  for (int i = 2; i < *count && i - 2 < MOST_ARGUMENTS && strncmp((*arguments)[i], "--", 2) == 0; i++)
    fuzz_arguments[i - 2] = (*arguments)[i] + 2;
  setenv("HF_HUB_OFFLINE", "1", 1); // an input may name a repository
  return atexit(report_accepted);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) { // NOLINT(*-identifier-naming)
  ran++;
  if (target->run(data, size)) keep(data, size);
  return 0;
}
