// A reference as a file, tied by a hash to the test set that it answers.
#pragma once

#include "compiler/gates/reference.h"

#include <stdio.h>

// Goes through the reference's batches.
bool reference_save(Job *job, Reference *reference, const char *path, Error *error);

// Refuses a file made for other prompts or windows. Its simulation is taken only if that has the given key,
// and never for 0.
// `*file` stays open for the batches: close it unless it is NULL, even if this fails.
bool reference_load(Job *job, const char *path, const TestSet *set, uint64_t simulation_key,
                    Reference *reference, FILE **file, Error *error);
