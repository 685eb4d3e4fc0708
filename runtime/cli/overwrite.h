// Keeps a command's output from overwriting what it reads.
#pragma once

// Says why `path` must not be written, or gives NULL. `pack` is the command's operand, and `other`
// is one more input or NULL.
const char *overwritten_input(const char *path, const char *pack, const char *other);

// Ends the process if there is such a reason. `path` may be NULL.
void refuse_to_overwrite(const char *path, const char *pack, const char *other);
