#include "runtime/embedded/core/pack.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "packs are read in place, which needs a little-endian host"
#endif

typedef struct {
  char text[5];
} TagName;

static TagName tag_name(uint32_t tag) {
  TagName name = {0};
  for (int i = 0; i < 4; i++) {
    uint8_t letter = (uint8_t)(tag >> 8 * i);
    name.text[i] = (char)(letter >= ' ' && letter <= '~' ? letter : '?');
  }
  return name;
}

void ingot_log(const ingot_pack *pack, ingot_log_level level, const char *format, ...) {
  if (!pack->options.log) return;
  char message[640];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  pack->options.log(pack->options.user, level, message);
}

static ingot_status read_bytes(const ingot_pack *pack, uint64_t offset, void *destination, size_t size,
                               ingot_error *error) {
  const PackSource *source = &pack->source;
  if (size == 0 || source->read(source->user, source->start + offset, destination, size)) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_IO, "cannot read %zu bytes of the pack at offset %llu", size,
                    (unsigned long long)offset);
}

static ingot_status read_header(const ingot_pack *pack, PackHeader *header, ingot_error *error) {
  unsigned long long size = pack->source.size;
  TRY(read_bytes(pack, 0, header, (size_t)smaller(size, sizeof *header), error));
  if (memcmp(header->magic, "version ", sizeof header->magic) == 0)
    return ingot_fail(error, INGOT_ERROR_PACK, "not a pack, but perhaps a Git LFS pointer to one");
  if (memcmp(header->magic, PACK_MAGIC, sizeof header->magic) != 0)
    return ingot_fail(error, INGOT_ERROR_PACK, "not an Ingot pack; `ingotc compile` makes one");
  if (header->version > PACK_FORMAT_VERSION)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED,
                      "the pack has format version %u, and libingot " INGOT_VERSION
                      " reads version %d; update the runtime",
                      header->version, PACK_FORMAT_VERSION);
  if (size < sizeof *header || size < header->file_size)
    return ingot_fail(error, INGOT_ERROR_PACK, "the pack is truncated: it has %llu bytes of %llu", size,
                      (unsigned long long)larger(header->file_size, sizeof *header));
  uint64_t table_size = (uint64_t)header->section_count * header->section_stride;
  if (header->version == 0 || header->directory_size < sizeof *header ||
      header->directory_size > smaller(header->file_size, PACK_DIRECTORY_SIZE_LIMIT) ||
      header->section_stride < sizeof(PackSection) ||
      !range_fits(header->table_offset, table_size, header->directory_size))
    return ingot_damaged(error, "its header is invalid");
  return INGOT_OK;
}

static bool is_known(uint32_t tag) {
  return tag == PACK_SECTION_METADATA || tag == PACK_SECTION_TOKENIZER || tag == PACK_SECTION_TEMPLATE ||
         tag == PACK_SECTION_SYNTAX || tag == PACK_SECTION_VARIANT || tag == PACK_SECTION_WEIGHTS ||
         tag == PACK_SECTION_EMBEDDER;
}

static ingot_status check_section(const PackSection *section, uint64_t file_size, ingot_error *error) {
  TagName name = tag_name(section->tag);
  if (!is_known(section->tag) && (section->flags & PACK_SECTION_REQUIRED))
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED,
                      "the pack requires section %s, which libingot " INGOT_VERSION
                      " does not know; update the runtime",
                      name.text);
  if (section->piece_size < PACK_PAGE_SIZE || section->piece_size > PACK_PIECE_SIZE_LIMIT ||
      !range_fits(section->offset, section->size, file_size) ||
      !range_fits(section->checksums_offset, pack_piece_count(section) * sizeof(uint64_t), file_size))
    return ingot_damaged(error, "section %s is out of range", name.text);
  return INGOT_OK;
}

static ingot_status read_section_table(ingot_pack *pack, const PackHeader *header, char *directory,
                                       ingot_error *error) {
  TRY(read_bytes(pack, 0, directory, header->directory_size, error));
  size_t checked_from = offsetof(PackHeader, file_size);
  if (ingot_checksum(directory + checked_from, header->directory_size - checked_from) != header->checksum)
    return ingot_damaged(error, "its directory fails its checksum");
  for (size_t i = 0; i < header->section_count; i++) {
    memcpy(&pack->sections[i], directory + header->table_offset + i * header->section_stride,
           sizeof(PackSection));
    TRY(check_section(&pack->sections[i], header->file_size, error));
  }
  pack->section_count = header->section_count;
  return INGOT_OK;
}

static ingot_status read_directory(ingot_pack *pack, ingot_error *error) {
  PackHeader header = {0};
  TRY(read_header(pack, &header, error));
  pack->info.format_version = header.version;
  pack->info.file_size = header.file_size;
  pack->checksum = header.checksum;
  const ingot_allocator *allocator = &pack->info.allocator;
  pack->sections = ingot_allocate(allocator, header.section_count, sizeof *pack->sections);
  pack->contents = ingot_allocate(allocator, header.section_count, sizeof *pack->contents);
  pack->variants = ingot_allocate(allocator, header.section_count, sizeof *pack->variants);
  if (!pack->sections || !pack->contents || !pack->variants) return out_of_memory(error);
  char *directory = ingot_allocate(allocator, header.directory_size, 1);
  if (!directory) return out_of_memory(error);
  ingot_status status = read_section_table(pack, &header, directory, error);
  ingot_release(allocator, directory);
  return status;
}

const PackSection *ingot_find_section(const ingot_pack *pack, uint32_t tag) {
  for (uint32_t i = 0; i < pack->section_count; i++)
    if (pack->sections[i].tag == tag) return &pack->sections[i];
  return NULL;
}

ingot_status ingot_read_checksums(const ingot_pack *pack, const PackSection *section, uint64_t **checksums,
                                  ingot_error *error) {
  size_t count = (size_t)pack_piece_count(section);
  *checksums = ingot_allocate(&pack->info.allocator, count, sizeof **checksums);
  if (!*checksums) return out_of_memory(error);
  TRY(read_bytes(pack, section->checksums_offset, *checksums, count * sizeof **checksums, error));
  if (ingot_checksum(*checksums, count * sizeof **checksums) == section->checksum) return INGOT_OK;
  TagName name = tag_name(section->tag);
  return ingot_damaged(error, "the checksums of section %s are wrong", name.text);
}

ingot_status ingot_read_piece(const ingot_pack *pack, const PackSection *section, const uint64_t *checksums,
                              uint64_t index, void *destination, ingot_error *error) {
  uint64_t offset = section->offset + index * section->piece_size;
  size_t size = piece_size(section, index);
  TRY(read_bytes(pack, offset, destination, size, error));
  if (ingot_checksum(destination, size) == checksums[index]) return INGOT_OK;
  TagName name = tag_name(section->tag);
  return ingot_damaged(error, "section %s fails its checksum in the %zu bytes at offset %llu", name.text,
                       size, (unsigned long long)offset);
}

static ingot_status load_section(ingot_pack *pack, uint32_t index, ingot_error *error) {
  const PackSection *section = &pack->sections[index];
  if (section->size > INT32_MAX) return ingot_damaged(error, "a section is too large");
  char *data = pack->contents[index] = ingot_allocate(&pack->info.allocator, (size_t)section->size, 1);
  if (!data) return out_of_memory(error);
  uint64_t *checksums;
  ingot_status status = ingot_read_checksums(pack, section, &checksums, error);
  for (uint64_t i = 0; status == INGOT_OK && i < pack_piece_count(section); i++)
    status = ingot_read_piece(pack, section, checksums, i, data + i * section->piece_size, error);
  ingot_release(&pack->info.allocator, checksums);
  return status;
}

ingot_status ingot_pack_section(const ingot_pack *pack, const char *tag, const void **data, size_t *size,
                                ingot_error *error) {
  if (!pack || !tag || strlen(tag) != 4 || !data || !size)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "a section needs a pack and a four-letter tag");
  const PackSection *section = ingot_find_section(pack, PACK_TAG(tag[0], tag[1], tag[2], tag[3]));
  *data = section ? pack->contents[section - pack->sections] : NULL;
  *size = *data ? (size_t)section->size : 0;
  return *data ? INGOT_OK : ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "the pack has no %s section", tag);
}

static ingot_status read_pack(ingot_pack *pack, ingot_error *error) {
  TRY(read_directory(pack, error));
  for (uint32_t i = 0; i < pack->section_count; i++)
    if (is_known(pack->sections[i].tag) && pack->sections[i].tag != PACK_SECTION_WEIGHTS)
      TRY(load_section(pack, i, error));

  const void *data = NULL;
  size_t size = 0;
  if (ingot_pack_section(pack, "META", &data, &size, NULL) != INGOT_OK)
    return ingot_damaged(error, "it has no metadata");
  TRY(ingot_read_metadata(pack, data, size, error));
  const PackSection *drafter = ingot_find_section(pack, PACK_SECTION_DRAFTER);
  pack->info.drafter_bytes = drafter ? drafter->size : 0;
  pack->info.has_template = ingot_pack_section(pack, "TMPL", &data, &size, NULL) == INGOT_OK && size;
  pack->info.has_tokenizer = ingot_pack_section(pack, "TOKN", &data, &size, NULL) == INGOT_OK && size;
  if (pack->info.has_tokenizer) TRY(text_open(&pack->tokenizer, data, size, error));

  for (uint32_t i = 0; i < pack->section_count; i++)
    if (pack->sections[i].tag == PACK_SECTION_VARIANT)
      TRY(ingot_variant_read(&pack->variants[pack->variant_count++], pack, pack->contents[i],
                             (size_t)pack->sections[i].size, error));
  return INGOT_OK;
}

ingot_status ingot_pack_open_source(PackSource source, const ingot_pack_options *options, ingot_pack **pack,
                                    ingot_error *error) {
  ingot_pack_options own = {0};
  ingot_status status = ingot_adopt(&own, sizeof own, options, error);
  if (!pack || !source.read) status = ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  ingot_pack *opened = status == INGOT_OK ? ingot_allocate(&own.allocator, 1, sizeof *opened) : NULL;
  if (pack) *pack = NULL;
  if (!opened || !pack) {
    if (source.close) source.close(source.user);
    return status == INGOT_OK ? out_of_memory(error) : status;
  }
  opened->info = (ingot_pack_info){.size = sizeof opened->info, .allocator = own.allocator};
  opened->options = own;
  opened->source = source;
  status = read_pack(opened, error);
  if (status == INGOT_OK)
    *pack = opened;
  else
    ingot_pack_close(opened);
  return status;
}

ingot_status ingot_pack_open_reader(ingot_read_function *read, void *user, uint64_t size,
                                    const ingot_pack_options *options, ingot_pack **pack,
                                    ingot_error *error) {
  return ingot_pack_open_source((PackSource){read, NULL, user, size}, options, pack, error);
}

static bool read_memory(void *user, uint64_t offset, void *destination, size_t size) {
  memcpy(destination, (const char *)user + offset, size);
  return true;
}

ingot_status ingot_pack_open_memory(const void *data, size_t size, const ingot_pack_options *options,
                                    ingot_pack **pack, ingot_error *error) {
  return ingot_pack_open_reader(data ? read_memory : NULL, (void *)data, size, options, pack, error);
}

struct Attachment {
  struct Attachment *_Atomic next;
  void (*release)(void *data);
  void *data;
};

// The list only grows, at its end, so threads need no lock.
void *ingot_pack_attach(const ingot_pack *pack, void (*release)(void *data), void *data) {
  if (!pack || !release) return NULL;
  struct Attachment *own = data ? ingot_allocate(&pack->info.allocator, 1, sizeof *own) : NULL, *found = NULL;
  if (own) *own = (struct Attachment){NULL, release, data};
  struct Attachment *_Atomic *link = &((ingot_pack *)pack)->attachments;
  while (!atomic_compare_exchange_strong(link, &found, own)) {
    if (found->release == release) {
      ingot_release(&pack->info.allocator, own);
      return found->data;
    }
    link = &found->next;
    found = NULL;
  }
  return own ? data : NULL;
}

void ingot_pack_close(ingot_pack *pack) {
  if (!pack) return;
  ingot_allocator allocator = pack->info.allocator;
  for (struct Attachment *attached = pack->attachments, *next; attached; attached = next) {
    next = attached->next;
    attached->release(attached->data);
    ingot_release(&allocator, attached);
  }
  if (pack->source.close) pack->source.close(pack->source.user);
  for (uint32_t i = 0; i < pack->variant_count; i++) ingot_variant_free(&pack->variants[i], &allocator);
  for (uint32_t i = 0; i < pack->section_count; i++) ingot_release(&allocator, pack->contents[i]);
  ingot_release(&allocator, (void *)pack->stop_strings);
  ingot_release(&allocator, pack->variants);
  ingot_release(&allocator, (void *)pack->contents);
  ingot_release(&allocator, pack->sections);
  ingot_release(&allocator, pack);
}

const ingot_pack_info *ingot_pack_describe(const ingot_pack *pack) { return &pack->info; }

const ingot_variant_info *ingot_pack_variant(const ingot_pack *pack, size_t index) {
  return index < pack->variant_count ? &pack->variants[index].info : NULL;
}
