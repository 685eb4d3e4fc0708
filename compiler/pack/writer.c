#include "compiler/pack/writer.h"

#include "compiler/base/output.h"
#include "runtime/common/staged.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// The directory takes the first page and is written last, so an unfinished file is not a pack.
enum { SECTION_LIMIT = (PACK_PAGE_SIZE - sizeof(PackHeader)) / sizeof(PackSection) };

typedef struct {
  PackHeader header;
  PackSection sections[SECTION_LIMIT];
} Directory;

struct PackWriter {
  Arena arena;
  StagedFile file;
  uint64_t size;
  Directory directory;
};

static void free_writer(PackWriter *writer) {
  Arena arena = writer->arena;
  arena_free(&arena);
}

PackWriter *pack_writer_open(const char *path, Error *error) {
  struct stat existing;
  if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
    fail(error, "cannot write %s: it exists and is not a regular file", path);
    return NULL;
  }
  Arena arena = {0};
  PackWriter *writer = NEW(&arena, PackWriter, 1);
  writer->arena = arena;
  writer->size = PACK_PAGE_SIZE;
  if (staged_open(&writer->file, path, FILE_SHARED)) return writer;
  output_fail(path, error);
  free_writer(writer);
  return NULL;
}

static bool write_at(const PackWriter *writer, uint64_t offset, const void *data, size_t size, Error *error) {
  for (size_t done = 0; done < size;) {
    ssize_t written =
        pwrite(writer->file.descriptor, (const char *)data + done, size - done, (off_t)(offset + done));
    if (written < 0 && errno != EINTR) return output_fail(writer->file.path, error);
    if (written > 0) done += (size_t)written;
  }
  return true;
}

static uint64_t reserve(PackWriter *writer, uint64_t size, uint64_t alignment) {
  uint64_t offset = (writer->size + alignment - 1) / alignment * alignment;
  writer->size = offset + size;
  return offset;
}

// One section, shared by the threads that produce it.
typedef struct {
  const PackWriter *writer;
  const PackSection *section;
  PackFill *fill;
  void *user;
  uint64_t *checksums;
  _Atomic uint64_t next_piece;
  atomic_bool failed;
} Stream;

typedef struct {
  Stream *stream;
  pthread_t thread;
  unsigned index;
  void *piece;
  uint64_t failed_piece; // UINT64_MAX if none
  Error error;
} Worker;

static void *produce_pieces(void *argument) {
  Worker *worker = argument;
  Stream *stream = worker->stream;
  const PackSection *section = stream->section;
  while (!stream->failed) {
    uint64_t index = stream->next_piece++;
    if (index >= pack_piece_count(section)) break;
    uint64_t offset = index * section->piece_size;
    size_t size = section->size - offset < section->piece_size ? section->size - offset : section->piece_size;
    memset(worker->piece, 0, size);
    if (stream->fill(stream->user, worker->index, offset, worker->piece, size, &worker->error) &&
        write_at(stream->writer, section->offset + offset, worker->piece, size, &worker->error)) {
      stream->checksums[index] = XXH3_64bits(worker->piece, size);
    } else {
      worker->failed_piece = index;
      stream->failed = true;
    }
  }
  return NULL;
}

static bool produce_section(Stream *stream, unsigned threads, Error *error) {
  uint64_t pieces = pack_piece_count(stream->section);
  if (threads > pieces) threads = (unsigned)pieces;
  if (threads == 0) threads = 1;
  Arena arena = {0};
  Worker *workers = NEW(&arena, Worker, threads);
  for (unsigned i = 0; i < threads; i++) {
    void *piece = arena_alloc(&arena, 1, pieces > 1 ? PACK_PIECE_SIZE : stream->section->size);
    workers[i] = (Worker){.stream = stream, .index = i, .piece = piece, .failed_piece = UINT64_MAX};
  }
  unsigned started = 1;
  for (; started < threads; started++)
    if (pthread_create(&workers[started].thread, NULL, produce_pieces, &workers[started]) != 0) break;
  produce_pieces(&workers[0]);

  // Reporting the earliest failure makes the message independent of timing.
  const Worker *earliest = &workers[0];
  for (unsigned i = 1; i < started; i++) {
    pthread_join(workers[i].thread, NULL);
    if (workers[i].failed_piece < earliest->failed_piece) earliest = &workers[i];
  }
  if (stream->failed) *error = earliest->error;
  arena_free(&arena);
  return !stream->failed;
}

static bool add_section(PackWriter *writer, PackSection section, uint64_t alignment, PackFill *fill,
                        void *user, unsigned threads, Error *error) {
  PackHeader *header = &writer->directory.header;
  if (header->section_count == SECTION_LIMIT)
    return fail(error, "a pack holds at most %d sections; choose fewer targets", (int)SECTION_LIMIT);
  section.piece_size = PACK_PIECE_SIZE;
  size_t pieces = pack_piece_count(&section);
  size_t checksums_size = pieces * sizeof(uint64_t);
  section.checksums_offset = reserve(writer, checksums_size, sizeof(uint64_t));
  section.offset = reserve(writer, section.size, alignment);

  Stream stream = {writer, &section, fill, user, NEW(&writer->arena, uint64_t, pieces)};
  if (!produce_section(&stream, threads, error)) return false;
  section.checksum = XXH3_64bits(stream.checksums, checksums_size);
  writer->directory.sections[header->section_count++] = section;
  return write_at(writer, section.checksums_offset, stream.checksums, checksums_size, error);
}

static bool copy_piece(void *user, unsigned worker, uint64_t offset, void *piece, size_t size, Error *error) {
  (void)worker;
  (void)error;
  memcpy(piece, (const char *)user + offset, size);
  return true;
}

bool pack_writer_add(PackWriter *writer, uint32_t tag, uint32_t flags, const void *data, size_t size,
                     Error *error) {
  PackSection section = {.tag = tag, .flags = flags, .size = size};
  return add_section(writer, section, sizeof(uint64_t), copy_piece, (void *)data, 1, error);
}

bool pack_writer_stream(PackWriter *writer, uint32_t tag, uint32_t flags, uint64_t size, PackFill *fill,
                        void *user, unsigned threads, Error *error) {
  PackSection section = {.tag = tag, .flags = flags, .size = size};
  return add_section(writer, section, PACK_PAGE_SIZE, fill, user, threads, error);
}

static bool write_directory(PackWriter *writer, Error *error) {
  PackHeader *header = &writer->directory.header;
  memcpy(header->magic, PACK_MAGIC, sizeof header->magic);
  header->version = PACK_FORMAT_VERSION;
  header->file_size = writer->size;
  header->table_offset = offsetof(Directory, sections);
  header->section_stride = sizeof(PackSection);
  header->directory_size = header->table_offset + header->section_count * header->section_stride;
  size_t checked_from = offsetof(PackHeader, file_size);
  header->checksum =
      XXH3_64bits((const char *)&writer->directory + checked_from, header->directory_size - checked_from);
  if (ftruncate(writer->file.descriptor, (off_t)writer->size) != 0)
    return output_fail(writer->file.path, error);
  return write_at(writer, 0, &writer->directory, header->directory_size, error);
}

const char *pack_writer_finish(PackWriter *writer, Error *error) {
  return write_directory(writer, error) ? writer->file.partial_path : NULL;
}

bool pack_writer_commit(PackWriter *writer, Error *error) {
  if (!write_directory(writer, error)) {
    pack_writer_abandon(writer);
    return false;
  }
  bool committed = staged_commit(&writer->file) || output_fail(writer->file.path, error);
  free_writer(writer);
  return committed;
}

void pack_writer_abandon(PackWriter *writer) {
  if (!writer) return;
  staged_abandon(&writer->file);
  free_writer(writer);
}
