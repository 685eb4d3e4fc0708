// What the fuzzers of ingotc share.
#pragma once

#include "compiler/base/job.h"

// One that reports nothing.
Job quiet_job(void);

void write_file(const char *path, const char *data, size_t size);
