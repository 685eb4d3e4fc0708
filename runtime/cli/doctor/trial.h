// One variant on one device: load it, which runs its self-test, and record some logits.
#pragma once

#include "runtime/cli/cli.h"
#include "runtime/cli/model_flags.h"

enum { TRIAL_PROMPTS = 3, TRIAL_STEPS = 3 };

typedef enum { STAGE_DEVICE, STAGE_SELF_TEST, STAGE_LOAD, STAGE_FORWARD, STAGE_UNLOAD, STAGE_DONE } Stage;

// What every trial computes: for each prompt, a beginning of `tokens`, and then steps along them.
typedef struct {
  const char *path;
  uint32_t context, vocabulary_size;
  bool verbose;
  uint32_t *tokens;
  uint32_t lengths[TRIAL_PROMPTS], steps;
} Exercise;

// Free `tokens` afterwards. `longest` is the most tokens that a prompt should have.
Exercise plan_exercise(const ingot_pack *pack, const char *path, const ModelFlags *flags, uint32_t longest);

// Lives in shared memory.
typedef struct {
  const Exercise *exercise;
  const char *variant;
  uint32_t device;
  Stage stage; // how far it came
  ingot_status status;
  ingot_error error;
  uint32_t rows;
  float logits[];
} Trial;

Trial *trial_create(const Exercise *exercise, uint32_t device, const char *variant);
void trial_run(void *user); // takes a Trial

// The largest relative L2 distance between two finished trials' rows.
double trial_distance(const Trial *trial, const Trial *reference);
