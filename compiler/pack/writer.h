// Writes a pack's container. The file appears at its path, whole, only when it is committed.
#pragma once

#include "compiler/base/error.h"
#include "runtime/embedded/core/pack_format.h"

#include <stddef.h>
#include <stdint.h>

typedef struct PackWriter PackWriter;

PackWriter *pack_writer_open(const char *path, Error *error);

// Adds a section that is already in memory. Sections keep the order in which they are added.
bool pack_writer_add(PackWriter *writer, uint32_t tag, uint32_t flags, const void *data, size_t size,
                     Error *error);

// Fills `size` bytes of a section, from `offset` on. Calls come from several threads at once; `worker` is
// under the thread count, and no two concurrent calls share it.
typedef bool PackFill(void *user, unsigned worker, uint64_t offset, void *piece, size_t size, Error *error);

// Adds a page-aligned section that is produced piece by piece, on `threads` threads.
bool pack_writer_stream(PackWriter *writer, uint32_t tag, uint32_t flags, uint64_t size, PackFill *fill,
                        void *user, unsigned threads, Error *error);

// Completes the file, and gives the path where it can be read until it is committed.
const char *pack_writer_finish(PackWriter *writer, Error *error);

// Both free the writer.
bool pack_writer_commit(PackWriter *writer, Error *error);
void pack_writer_abandon(PackWriter *writer);
