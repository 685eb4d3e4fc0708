// The file has the runs of each replaced tensor in turn, row after row. A run is its Head, and then its
// codes as a stream of bits. A saved file goes on with its text and a Trailer.
#include "compiler/calibration/rounded.h"

#include "compiler/base/half.h"
#include "compiler/base/numbers.h"
#include "compiler/base/output.h"
#include "compiler/base/path.h"
#include "compiler/quant/strip.h"
#include "compiler/weights/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// A run's scale and offset as f16. With superblocks, those are the bases as a pack has them.
typedef struct {
  uint16_t scale, offset;
  int8_t scale_multiple, offset_multiple;
} Head;

enum { WORD_CODES = 8, CHUNK_RUNS = 512, COPY_BYTES = 1 << 20 };
enum {
  CHUNK_BYTES = CHUNK_RUNS * (sizeof(Head) + CODE_RUN) + sizeof(uint64_t)
}; // the last word may overhang

typedef struct {
  const WeightFormat *format;
  uint64_t offset, row_runs;
} Replacement;

typedef struct {
  uint64_t codes_size, checksum; // the second is of the codes and the text
} Trailer;

struct Rounded {
  TensorSource source;
  const TensorSource *original;
  Job *job;
  WeightFile file;
  uint64_t size; // of the codes
};

static size_t head_bytes(const WeightFormat *format) {
  return format->superblock ? sizeof(Head) : offsetof(Head, scale_multiple);
}

static Head head_of(const WeightFormat *format, Codes run) {
  if (!format->superblock) return (Head){half_from_float(*run.scales), half_from_float(*run.offsets)};
  return (Head){half_from_float(*run.scale_bases / (MULTIPLE_STEP * level_step(format))),
                half_from_float(*run.offset_bases / MULTIPLE_STEP),
                nearest_multiple(format, *run.scales, *run.scale_bases),
                nearest_multiple(format, *run.offsets, *run.offset_bases)};
}

static void take_head(const WeightFormat *format, Head head, Codes run) {
  *run.scales = half_to_float(head.scale), *run.offsets = half_to_float(head.offset);
  if (!format->superblock) return;
  *run.scale_bases = *run.scales * MULTIPLE_STEP * level_step(format);
  *run.offset_bases = *run.offsets * MULTIPLE_STEP;
  *run.scales = multiple_value(format, head.scale_multiple, *run.scale_bases);
  *run.offsets = multiple_value(format, head.offset_multiple, *run.offset_bases);
}

static size_t run_bytes(const WeightFormat *format) {
  return head_bytes(format) + CODE_RUN / 8 * format->bits;
}

static void pack_run(const WeightFormat *format, Codes run, uint8_t *bytes) {
  Head head = head_of(format, run);
  memcpy(bytes, &head, head_bytes(format));
  for (size_t part = 0, bits = format->bits; part < CODE_RUN / WORD_CODES; part++) {
    uint64_t word = 0;
    for (size_t i = 0; i < WORD_CODES; i++) word |= (uint64_t)run.codes[part * WORD_CODES + i] << i * bits;
    memcpy(bytes + head_bytes(format) + part * bits, &word, sizeof word);
  }
}

static void unpack_run(const WeightFormat *format, const uint8_t *bytes, Codes run) {
  Head head = {0};
  memcpy(&head, bytes, head_bytes(format));
  take_head(format, head, run);
  bytes += head_bytes(format);
  for (size_t part = 0, bits = format->bits; part < CODE_RUN / WORD_CODES; part++) {
    uint64_t word;
    memcpy(&word, bytes + part * bits, sizeof word);
    for (size_t i = 0; i < WORD_CODES; i++, word >>= bits)
      run.codes[part * WORD_CODES + i] = (uint8_t)(word & ((1U << bits) - 1));
  }
}

static const SourceTensor *original_of(const Rounded *rounded, const SourceTensor *tensor) {
  return rounded->original->tensors.items + (tensor - rounded->source.tensors.items);
}

static bool read_values(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                        size_t row_count, float *values, Error *error) {
  const Rounded *rounded = (const Rounded *)source;
  return source_read(rounded->original, original_of(rounded, tensor), first_row, row_count, values, error);
}

static bool read_codes(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                       size_t row_count, Codes codes, Error *error) {
  const Rounded *rounded = (const Rounded *)source;
  const Replacement *own = tensor->stored;
  if (!own)
    return source_read_codes(rounded->original, original_of(rounded, tensor), first_row, row_count, codes,
                             error);
  size_t size = run_bytes(own->format), runs = row_count * own->row_runs;
  uint8_t bytes[CHUNK_BYTES];
  for (size_t first = 0; first < runs; first += CHUNK_RUNS) {
    size_t count = smaller(CHUNK_RUNS, runs - first);
    if (!weight_file_read(&rounded->file, own->offset + (first_row * own->row_runs + first) * size, bytes,
                          count * size, error))
      return false;
    for (size_t i = 0; i < count; i++)
      unpack_run(own->format, bytes + i * size, codes_after(codes, (first + i) * CODE_RUN));
  }
  return true;
}

static void close_file(TensorSource *source) { weight_file_close(&((Rounded *)source)->file); }

Rounded *rounded_open(Job *job, const TensorSource *original) {
  Rounded *rounded = NEW(&job->arena, Rounded, 1);
  *rounded = (Rounded){{.read = read_values, read_codes, close_file}, original, job};
  for (size_t i = 0; i < original->tensors.count; i++) {
    SourceTensor tensor = original->tensors.items[i];
    tensor.stored = NULL;
    PUSH(&job->arena, rounded->source.tensors, tensor);
  }
  return rounded;
}

TensorSource *rounded_source(Rounded *rounded) { return &rounded->source; }

void rounded_replace(Rounded *rounded, const char *tensor, const WeightFormat *format) {
  SourceTensor *own = (SourceTensor *)source_find(&rounded->source, tensor);
  Replacement *replacement = NEW(&rounded->job->arena, Replacement, 1);
  *replacement = (Replacement){format, rounded->size, divide_up((uint32_t)own->columns, CODE_RUN)};
  rounded->size += own->rows * replacement->row_runs * run_bytes(format);
  own->format = format->name;
  own->stored = replacement;
}

// The file loses its name at once, so that nothing outlasts the process.
bool rounded_begin(Rounded *rounded, Error *error) {
  const char *path;
  int descriptor = path_make_temporary(&rounded->job->arena, "rounded", &path), cause = errno;
  if (descriptor >= 0) {
    unlink(path);
    rounded->file = (WeightFile){path, descriptor, rounded->size};
    cause = posix_fallocate(descriptor, 0, (off_t)rounded->size);
    if (cause == EINVAL || cause == EOPNOTSUPP) cause = 0; // not every file system can reserve room
  }
  return !cause ||
         fail(error, "cannot keep %.0f MB of rounded weights in %s: %s; TMPDIR can name another folder",
              (double)rounded->size / 1e6, path_temporary_folder(), strerror(cause));
}

bool rounded_write(const Rounded *rounded, const char *tensor, uint64_t row, Codes codes, Error *error) {
  const Replacement *own = source_find(&rounded->source, tensor)->stored;
  size_t size = run_bytes(own->format);
  uint8_t bytes[CHUNK_BYTES];
  for (size_t first = 0; first < own->row_runs; first += CHUNK_RUNS) {
    size_t count = smaller(CHUNK_RUNS, own->row_runs - first);
    for (size_t i = 0; i < count; i++)
      pack_run(own->format, codes_after(codes, (first + i) * CODE_RUN), bytes + i * size);
    errno = ENOSPC; // which a short write does not set
    if (pwrite(rounded->file.descriptor, bytes, count * size,
               (off_t)(own->offset + (row * own->row_runs + first) * size)) != (ssize_t)(count * size))
      return output_fail(rounded->file.path, error);
  }
  return true;
}

// Hashes the codes and the text. The codes also go to `copy`, unless that is NULL.
static bool digest(const WeightFile *file, const char *text, FILE *copy, Trailer *trailer, Error *error) {
  Arena arena = {0};
  uint8_t *bytes = NEW(&arena, uint8_t, COPY_BYTES);
  bool read = true;
  trailer->checksum = XXH3_64bits(text, strlen(text));
  for (uint64_t done = 0; read && done < trailer->codes_size; done += COPY_BYTES) {
    size_t size = smaller(COPY_BYTES, trailer->codes_size - done);
    read = weight_file_read(file, done, bytes, size, error);
    trailer->checksum = XXH3_64bits_withSeed(bytes, size, trailer->checksum);
    if (copy) fwrite(bytes, 1, size, copy);
  }
  arena_free(&arena);
  return read;
}

typedef struct {
  const Rounded *rounded;
  const char *text;
} Saving;

static bool write_saved(void *user, FILE *file, Error *error) {
  const Saving *saving = user;
  Trailer trailer = {saving->rounded->size};
  if (!digest(&saving->rounded->file, saving->text, file, &trailer, error)) return false;
  fputs(saving->text, file);
  fwrite(&trailer, sizeof trailer, 1, file);
  return true;
}

bool rounded_save(const Rounded *rounded, const char *path, const char *text, Error *error) {
  return output_stream(rounded->job, path, write_saved, &(Saving){rounded, text}, error);
}

static const char *read_text(Arena *arena, const WeightFile *file, Error *error) {
  Trailer stated, found;
  uint64_t end = file->size - sizeof stated;
  if (file->size < sizeof stated || !weight_file_read(file, end, &stated, sizeof stated, error) ||
      stated.codes_size > end || end - stated.codes_size > COPY_BYTES)
    return NULL;
  found = stated;
  char *text = NEW(arena, char, end - stated.codes_size + 1);
  bool read = weight_file_read(file, stated.codes_size, text, end - stated.codes_size, error) &&
              digest(file, text, NULL, &found, error);
  return read && found.checksum == stated.checksum ? text : NULL;
}

const char *rounded_load(Rounded *rounded, const char *path) {
  Error ignored;
  const char *text = weight_file_open(path, &rounded->file, &ignored)
                         ? read_text(&rounded->job->arena, &rounded->file, &ignored)
                         : NULL;
  if (!text) weight_file_close(&rounded->file);
  return text;
}
