// A reference as a file, tied by hashes to the model and the test set that it came from.
#pragma once

#include "compiler/gates/reference.h"

// Of the model's shape, its RoPE angles and every weight's value, however they are stored.
bool model_fingerprint(const Interpreter *interpreter, uint64_t *fingerprint, Error *error);

bool reference_save(Job *job, const Reference *reference, uint64_t fingerprint, const char *path,
                    Error *error);

// Refuses a file made for another test set. `*fingerprint` receives that of its model.
bool reference_load(Job *job, const char *path, const TestSet *set, Reference *reference,
                    uint64_t *fingerprint, Error *error);
