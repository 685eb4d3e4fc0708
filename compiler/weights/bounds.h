// A checkpoint may come from a stranger, so neither its links nor its config may reach the user's other
// files.
#pragma once

#include "compiler/base/job.h"

// Fails unless `path`, with its links followed, is a file of `folder` that is not hidden. A snapshot in the
// Hugging Face cache also has its repository's blobs. A path that leads nowhere passes, and fails when it is
// read.
bool check_in_bounds(Job *job, const char *folder, const char *path, Error *error);
