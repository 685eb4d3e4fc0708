// The results of the quality gates in a pack's manifest.
#pragma once

#include "compiler/base/job.h"

// The manifest beside the pack, if it is that of the report's `pack_sha256`; or else NULL.
const json_t *results_manifest(Job *job, const char *pack_path, const json_t *report);

// Keeps the figures from the report of `command`, in place of an earlier run's on the same device, variant
// and data. A manifest that cannot take them draws a note; a pack need not have one.
void results_record(Job *job, const char *pack_path, const char *command, const json_t *report);

// Fails if the manifest holds a run that the pack failed, and says which.
bool results_passed(const json_t *manifest, Error *error);
