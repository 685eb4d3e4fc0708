// An open pack. Nothing in it changes after it is opened.
#pragma once

#include "runtime/embedded/core/pack_format.h"
#include "runtime/embedded/core/variant.h"
#include "runtime/embedded/text/tokenizer.h"

enum { VOCABULARY_LIMIT = 1 << 24, CONTEXT_LIMIT = 1 << 28 };

typedef struct {
  ingot_read_function *read;
  void (*close)(void *user); // or NULL
  void *user;
  uint64_t size;
  void (*prefetch)(void *user, uint64_t offset, size_t size); // a hint that a read will follow; or NULL
  uint64_t start; // the offset at which the functions find the pack's first byte
} PackSource;

struct ingot_pack {
  ingot_pack_info info;
  ingot_pack_options options;
  PackSource source;
  uint64_t checksum; // of the directory
  PackSection *sections;
  void **contents; // of each section; NULL for those that stay in the file
  Variant *variants;
  uint32_t section_count, variant_count;
  ingot_request defaults;
  bool marks_prompt;
  const uint32_t *suppressed;
  size_t suppressed_count;
  const char **stop_strings;
  TextTokenizer tokenizer;
  struct Attachment *_Atomic attachments;
};

// Takes over the source, even if it fails.
ingot_status ingot_pack_open_source(PackSource source, const ingot_pack_options *options, ingot_pack **pack,
                                    ingot_error *error);

// The first with that tag, or NULL.
const PackSection *ingot_find_section(const ingot_pack *pack, uint32_t tag);

// Release `*checksums` afterwards, even if this fails.
ingot_status ingot_read_checksums(const ingot_pack *pack, const PackSection *section, uint64_t **checksums,
                                  ingot_error *error);

// Reads and checks one piece. Safe from several threads at once.
ingot_status ingot_read_piece(const ingot_pack *pack, const PackSection *section, const uint64_t *checksums,
                              uint64_t index, void *destination, ingot_error *error);

static inline size_t piece_size(const PackSection *section, uint64_t index) {
  return (size_t)smaller(section->piece_size, section->size - index * section->piece_size);
}

// Fills in the pack's description and defaults.
ingot_status ingot_read_metadata(ingot_pack *pack, const char *section, size_t size, ingot_error *error);

void ingot_log(const ingot_pack *pack, ingot_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define ingot_damaged(error, ...) ingot_fail(error, INGOT_ERROR_PACK, "the pack is damaged: " __VA_ARGS__)
