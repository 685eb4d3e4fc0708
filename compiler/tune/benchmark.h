// Runs a session on a proxy's tokens: once to check its results, and then to time it.
#pragma once

#include "compiler/tune/proxy.h"
#include "compiler/tune/sweeps.h"
#include "runtime/common/clock.h"

#include <ingot.h>

// The floats that benchmark_logits stores, at most.
size_t benchmark_logit_count(const Proxy *proxy);

// Fills the context in steps that between them use every kind of program, and stores the logits of each. It
// fails if a sampled token does not fit its logits.
bool benchmark_logits(ingot_session *session, const Proxy *proxy, float *logits, Error *error);

// Fails unless each row of those logits is within the target's bound of the expected one.
bool benchmark_check(ingot_session *session, const Proxy *proxy, const Target *target, Error *error);

const char *measure_name(Arena *arena, Measure measure);
bool measure_time(ingot_session *session, const Proxy *proxy, Measure measure, double *seconds, Error *error);
