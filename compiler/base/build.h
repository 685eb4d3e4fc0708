// Which build of the compiler this is.
#pragma once

// A hash of its sources, from cmake/BuildId.cmake. It must never reach a pack, which would then change with
// every edit.
extern const char COMPILER_BUILD[];
