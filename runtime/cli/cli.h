// The `ingot` commands, and what they share. A helper that fails ends the process with a message.
#pragma once

#include "ingot.h"
#include "runtime/cli/options.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

// Each takes its own name as argv[0], and returns the exit status.
int command_run(int argc, char **argv);
int command_chat(int argc, char **argv);
int command_decide(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_render(int argc, char **argv);
int command_score(int argc, char **argv);
int command_tokenize(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_devices(int argc, char **argv);
int command_pull(int argc, char **argv);
int command_doctor(int argc, char **argv);

const char *command_summary(const char *name);

enum { EXIT_USAGE = 2 };

_Noreturn void die(int exit_status, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Dies unless the status is INGOT_OK. A wrong argument counts as wrong usage.
void check(ingot_status status, const ingot_error *error);

void *resize(void *block, size_t count, size_t size);
double seconds_now(void);
double rate(double tokens, double seconds); // 0 unless both are above 0
double in_mib(uint64_t bytes);

// Dies if anything written to standard output was lost.
void flush_output(void);

// Prints the value on one line, and releases it.
void print_json(json_t *value);
char *json_as_text(json_t *value); // likewise releases it; the caller frees the text
json_t *speculation_as_json(json_int_t drafted, json_int_t accepted, json_int_t passes);
json_t *tokens_as_json(const uint32_t *tokens, size_t count);

// Adds a device to a JSON array, as a visitor of ingot_list_devices; and prints one of that array.
void append_device(void *list, const ingot_device_info *device);
void print_device(const json_t *device);

// Whether it is a URL or an hf: name.
bool is_address(const char *text);

// The path of the pulled pack of that name, until the next call; or NULL.
const char *find_pulled_pack(const char *name);

// A file of that name, or else the pulled pack's.
const char *find_pack(const char *name);

// Takes a path or a name. Notices go to standard error, and with `verbose` the rest of the log does too.
ingot_pack *open_pack(const char *path, bool verbose);

typedef struct {
  const char *device, *variant;
  Count context;
  bool verbose;
  const char *speculate; // NULL is off
} ModelFlags;

typedef struct {
  Number temperature, top_p, min_p, presence_penalty, frequency_penalty, repetition_penalty;
  Count max_tokens, top_k, seed;
} SamplingFlags;

// clang-format off
#define MODEL_OPTIONS(flags) \
  {"context", OPTION_COUNT, &(flags).context, "N", "use a shorter context than the pack's, to save memory"}, \
  {"device", OPTION_TEXT, &(flags).device, "D", "an index or part of a name from `ingot devices`"}, \
  {"variant", OPTION_TEXT, &(flags).variant, "V", "a name from `ingot inspect`, or the start of one"}, \
  {"verbose", OPTION_FLAG, &(flags).verbose, NULL, "log the choices made and the time taken", 'v'}

#define SPECULATE_OPTION(flags) \
  {"speculate", OPTION_TEXT, &(flags).speculate, "MODE", "off, ngram, draft, or auto: draft if the pack can"}

#define SAMPLING_OPTIONS(flags) \
  {"max-tokens", OPTION_COUNT, &(flags).max_tokens, "N", "end the reply after N tokens", 'n'}, \
  {"temperature", OPTION_NUMBER, &(flags).temperature, "T", "0 always takes the likeliest token"}, \
  {"top-p", OPTION_NUMBER, &(flags).top_p, "P", "keep the likeliest tokens that add up to P"}, \
  {"top-k", OPTION_COUNT, &(flags).top_k, "K", "keep the K likeliest tokens; 0 keeps all"}, \
  {"min-p", OPTION_NUMBER, &(flags).min_p, "P", "keep tokens at least P times as likely as the best"}, \
  {"presence-penalty", OPTION_NUMBER, &(flags).presence_penalty, "X", "lower each token the reply has used"}, \
  {"frequency-penalty", OPTION_NUMBER, &(flags).frequency_penalty, "X", "lower a token for each use"}, \
  {"repetition-penalty", OPTION_NUMBER, &(flags).repetition_penalty, "X", "scale used tokens down; 1 is off"}, \
  {"seed", OPTION_COUNT64, &(flags).seed, "N", "make the reply repeatable"}
// clang-format on

// The mode that the flags name. It ends the process if there is no such mode, or the pack lacks it.
ingot_speculation chosen_speculation(const ingot_pack *pack, const ModelFlags *flags);

// Loads the model, with a progress line if it is slow, and makes a session of it.
ingot_session *open_session(const ingot_pack *pack, const ModelFlags *flags);

// Frees the model too.
void close_session(ingot_session *session);

const ingot_model_info *describe_model(const ingot_session *session);

// The pack's defaults with the flags over them, and a fresh seed unless one is given.
ingot_request make_request(const ingot_pack *pack, const SamplingFlags *flags);

// Until it is called with NULL, Ctrl-C cancels this session's reply and does not end the process.
void cancel_on_interrupt(ingot_session *session);
