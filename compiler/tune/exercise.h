// Runs a session on a specimen's tokens: once to check its results, and then to time it.
#pragma once

#include "compiler/tune/specimen.h"
#include "compiler/tune/sweeps.h"
#include "runtime/common/clock.h"

#include <ingot.h>

// The floats that exercise_logits stores, at most.
size_t exercise_logit_count(const Specimen *specimen);

// Fills the context in steps that between them use every kind of program, and stores the logits of each. It
// fails if a sampled token does not fit its logits.
bool exercise_logits(ingot_session *session, const Specimen *specimen, float *logits, Error *error);

// Fails unless each row of those logits is within the target's bound of the expected one.
bool exercise_check(ingot_session *session, const Specimen *specimen, const Target *target, Error *error);

const char *measure_name(Arena *arena, Measure measure);
bool measure_time(ingot_session *session, const Specimen *specimen, Measure measure, double *seconds,
                  Error *error);
