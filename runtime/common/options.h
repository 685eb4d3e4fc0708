// Command-line options, described once for both parsing and --help.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
  OPTION_FLAG,    // bool
  OPTION_TEXT,    // const char *
  OPTION_TEXTS,   // Texts, for an option that may be repeated
  OPTION_COUNT,   // Count, of 32 bits
  OPTION_COUNT64, // Count
  OPTION_NUMBER,  // Number
  OPTION_INTEGER, // uint32_t, from `least` to `most`
  OPTION_REAL,    // double, likewise
  OPTION_CALL,    // whatever `take` takes
} OptionType;

typedef struct {
  const char **items; // the command frees it
  size_t count;
} Texts;

typedef struct {
  bool is_set;
  uint64_t value;
} Count;

typedef struct {
  bool is_set;
  float value;
} Number;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): this is the order in which a table reads well.
typedef struct {
  const char *name; // NULL ends a list
  OptionType type;
  void *value;
  const char *placeholder; // NULL for a flag
  const char *help;        // NULL keeps it out of --help
  char letter;             // or 0
  double least, most;
  void (*take)(void *value, const char *text);
} Option;

// Each reads a command's arguments, of which argv[0] is its name, and ends the process for --help or wrong
// usage. `what` names the one operand for a message, such as "a pack". The caller frees a list's items.
void parse_options(int argc, char **argv, const Option *options);
const char *parse_with_operand(int argc, char **argv, const char *what, const Option *options);
const char *parse_with_optional_operand(int argc, char **argv, const Option *options);
Texts parse_with_operands(int argc, char **argv, const Option *options);

// Reads a whole number of at most `most` from the start of `*text`, and moves past it.
bool take_count(const char **text, uint64_t most, uint64_t *value);
