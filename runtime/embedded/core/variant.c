#include "runtime/embedded/core/variant.h"

#include "runtime/embedded/core/pack.h"

// Far beyond any device, and small enough that sums of sizes cannot overflow.
#define BUFFER_SIZE_LIMIT (UINT64_C(1) << 44)
enum { BUFFER_COUNT_LIMIT = 1 << 16 };

static const uint8_t RECORD_SIZES[PACK_TABLE_COUNT] = {
    [PACK_TABLE_BYTES] = 1,
    [PACK_TABLE_VARIANT] = sizeof(PackVariant),
    [PACK_TABLE_REQUIREMENTS] = sizeof(PackRequirement),
    [PACK_TABLE_BUFFERS] = sizeof(PackBuffer),
    [PACK_TABLE_FIELDS] = sizeof(PackField),
    [PACK_TABLE_KERNELS] = sizeof(PackKernel),
    [PACK_TABLE_BINDINGS] = sizeof(PackBinding),
    [PACK_TABLE_STEPS] = sizeof(PackStep),
    [PACK_TABLE_PROGRAMS] = sizeof(PackProgram),
    [PACK_TABLE_SPANS] = sizeof(PackSpan),
};

static bool find_tables(PackTable *tables, const char *section, size_t size) {
  enum { TABLES_OFFSET = 2 * sizeof(uint32_t) };
  if (size < TABLES_OFFSET) return false;
  uint32_t count = smaller(*(const uint32_t *)section, PACK_TABLE_COUNT);
  if (!range_fits(TABLES_OFFSET, count * sizeof *tables, size)) return false;
  memcpy(tables, section + TABLES_OFFSET, count * sizeof *tables);
  for (uint32_t id = 0; id < count; id++) {
    const PackTable *table = &tables[id];
    if (table->count && table->stride < smaller(RECORD_SIZES[id], sizeof(uint32_t))) return false;
    if (table->offset % 8 || !range_fits(table->offset, (uint64_t)table->count * table->stride, size))
      return false;
  }
  return tables[PACK_TABLE_VARIANT].count > 0;
}

// Gives each record this runtime's size, whichever compiler wrote it.
static void *copy_records(const ingot_allocator *allocator, const char *section, const PackTable *table,
                          size_t record_size) {
  char *copy = ingot_allocate(allocator, table->count, record_size);
  for (size_t i = 0; copy && i < table->count; i++)
    memcpy(copy + i * record_size, section + table->offset + i * table->stride,
           smaller(record_size, table->stride));
  return copy;
}

static bool is_name(const Variant *variant, uint32_t offset) {
  return offset < variant->byte_count && memchr(variant->bytes + offset, 0, variant->byte_count - offset);
}

static bool check_requirements(Variant *variant) {
  for (uint32_t i = 0; i < variant->requirement_count; i++) {
    const PackRequirement *requirement = &variant->requirements[i];
    if (!is_name(variant, requirement->name)) return false;
    if (requirement->kind == 0 || requirement->kind > PACK_REQUIRE_WEB_NOT_VENDOR)
      variant->understood = false;
  }
  return true;
}

static bool check_buffers(Variant *variant, PackBuffer *buffers, const ingot_pack *pack) {
  if (variant->buffer_count > BUFFER_COUNT_LIMIT) return false;
  for (uint32_t i = 0; i < variant->buffer_count; i++) {
    PackBuffer *buffer = &buffers[i];
    if (buffer->flags & PACK_BUFFER_DRAFTER && !variant->has_drafter) buffer->kind = 0;
    if (buffer->kind < PACK_BUFFER_WEIGHTS || buffer->kind > PACK_BUFFER_BATCH) continue;
    if (buffer->size > BUFFER_SIZE_LIMIT || buffer_size(buffer, pack->info.max_context) > BUFFER_SIZE_LIMIT)
      return false;
    if (buffer_size(buffer, 1) == 0) return false;
    if (buffer->kind != PACK_BUFFER_WEIGHTS) {
      if (buffer->size % 4 || buffer->bytes_per_position % 4) return false;
      if (buffer->kind == PACK_BUFFER_BATCH) continue;
      variant->info.session_bytes += buffer->size + snapshot_size(buffer);
      variant->info.bytes_per_position += buffer->bytes_per_position;
      continue;
    }
    const PackSection *section = ingot_find_section(pack, buffer->section);
    if (!section || buffer->bytes_per_position) return false;
    if (!range_fits(buffer->section_offset, buffer->size, section->size)) return false;
    variant->info.weight_bytes += buffer->size;
  }
  return true;
}

// The most rows of any program of a session, or of those with `role` if it is not 0.
static uint64_t most_rows(const Variant *variant, uint32_t role) {
  uint32_t rows = 1;
  for (uint32_t i = 0; i < variant->program_count; i++)
    if (role ? variant->programs[i].role == role : variant->programs[i].role != PACK_ROLE_BATCH)
      rows = larger(rows, variant->programs[i].rows);
  return rows;
}

static uint64_t least_field_size(const Variant *variant, uint32_t id, uint64_t vocabulary) {
  uint64_t rows = larger(variant->verify_rows, 1);
  switch (id) {
  case PACK_FIELD_TOKENS: return 4 * most_rows(variant, 0);
  case PACK_FIELD_SEED: return 8;
  case PACK_FIELD_COUNTS:
  case PACK_FIELD_BIAS: return 4 * vocabulary;
  case PACK_FIELD_BANNED: return 4 * ((vocabulary + 31) / 32);
  case PACK_FIELD_TEXT_ROWS: return sizeof(PackTextRow) * most_rows(variant, 0);
  case PACK_FIELD_LOGITS:
    if (variant->embedding_size) return 4 * most_rows(variant, 0) * variant->embedding_size;
    return 4 * vocabulary * larger(most_rows(variant, PACK_ROLE_SCORE), variant->verify_rows);
  case PACK_FIELD_REPORT: return (sizeof(PackRound) + 4 * rows) * variant->report_slots;
  case PACK_FIELD_DRAFT_BANNED: return 4 * ((vocabulary + 31) / 32) * (rows - 1);
  case PACK_FIELD_DRAFTS: return 4 * rows * variant->report_slots;
  default: return 4;
  }
}

static bool check_fields(Variant *variant, const PackField *fields, uint32_t count, uint32_t vocabulary) {
  for (uint32_t i = 0; i < count; i++)
    if (fields[i].id < FIELD_COUNT) variant->fields[fields[i].id] = fields[i];
  uint32_t last = variant->verify_rows ? PACK_FIELD_DRAFT_BANNED : PACK_FIELD_REPORT;
  if (variant->has_drafter) last = PACK_FIELD_DRAFTS;
  for (uint32_t id = 1; id < FIELD_COUNT; id++) {
    if (id > last && !(id == PACK_FIELD_TEXT_ROWS && variant->embedding_size)) continue;
    const PackField *field = &variant->fields[id];
    if (field->buffer >= variant->buffer_count || field->offset % 4 || field->size % 4) return false;
    const PackBuffer *buffer = &variant->buffers[field->buffer];
    if (!buffer_is_per_session(buffer) || !range_fits(field->offset, field->size, buffer->size)) return false;
    if (id == PACK_FIELD_REPORT && buffer->kind != PACK_BUFFER_REPORT) return false;
    if (id == PACK_FIELD_DRAFTS && (field->buffer != variant->fields[PACK_FIELD_REPORT].buffer ||
                                    field->size % (UINT64_C(4) * larger(variant->report_slots, 1))))
      return false;
    if (field->size < least_field_size(variant, id, vocabulary)) return false;
  }
  return variant->report_slots && variant->fields[PACK_FIELD_REPORT].size / variant->report_slots % 4 == 0;
}

static bool check_batch_field(const Variant *variant) {
  const PackField *field = &variant->fields[PACK_FIELD_BATCH];
  return !variant->batch_rows ||
         (field->buffer < variant->buffer_count &&
          variant->buffers[field->buffer].kind == PACK_BUFFER_BATCH && field->offset % 4 == 0 &&
          range_fits(field->offset, 4 * (variant->batch_rows + UINT64_C(1)),
                     variant->buffers[field->buffer].size));
}

static bool check_kernels(Variant *variant) {
  for (uint32_t i = 0; i < variant->kernel_count; i++) {
    const PackKernel *kernel = &variant->kernels[i];
    if (!is_name(variant, kernel->name) || kernel->code_offset % 4 || kernel->code_size % 4) return false;
    if (!kernel->code_size || !range_fits(kernel->code_offset, kernel->code_size, variant->byte_count))
      return false;
    if (kernel->binding_count == 0 || kernel->binding_count > BINDING_LIMIT) return false;
    variant->most_bindings = larger(variant->most_bindings, kernel->binding_count);
  }
  return true;
}

static bool check_binding(const Variant *variant, const PackBinding *binding, uint32_t role,
                          uint32_t context) {
  if (binding->buffer >= variant->buffer_count) return false;
  const PackBuffer *buffer = &variant->buffers[binding->buffer];
  bool is_batchs_own = role == PACK_ROLE_BATCH && buffer->kind == PACK_BUFFER_BATCH;
  if (buffer->kind == PACK_BUFFER_WEIGHTS ? binding->writable
                                          : !buffer_is_per_session(buffer) && !is_batchs_own)
    return false;
  if (role == PACK_ROLE_SELF_TEST && buffer->kind != PACK_BUFFER_WORK && buffer->kind != PACK_BUFFER_REPORT)
    return false;
  return range_fits(binding->offset, larger(binding->size, 1), buffer_size(buffer, context));
}

static bool check_program(const Variant *variant, const PackProgram *program, uint32_t context) {
  if (!is_name(variant, program->name) || program->step_count == 0) return false;
  if (!range_fits(program->first_step, program->step_count, variant->step_count)) return false;
  if (!range_fits(program->expected_offset, program->expected_size, variant->byte_count)) return false;
  if (program->rows == 0 && (program->role == PACK_ROLE_PREFILL || program->role >= PACK_ROLE_SCORE))
    return false;
  if (program->rows > CONTEXT_LIMIT) return false;
  for (uint32_t i = 0; i < program->step_count; i++) {
    const PackStep *step = &variant->steps[program->first_step + i];
    if (step->kernel >= variant->kernel_count) return false;
    uint32_t count = variant->kernels[step->kernel].binding_count;
    if (!range_fits(step->first_binding, count, variant->binding_count)) return false;
    for (uint32_t b = 0; b < count; b++)
      if (!check_binding(variant, &variant->bindings[step->first_binding + b], program->role, context))
        return false;
  }
  return true;
}

static bool check_programs(Variant *variant, PackProgram *programs, uint32_t count, uint32_t context) {
  uint32_t roles = 0, last_role = variant->has_drafter ? PACK_ROLE_DRAFT : PACK_ROLE_VERIFY;
  for (uint32_t i = 0; i < count; i++) {
    uint32_t role = programs[i].role;
    bool is_known = role == PACK_ROLE_SELF_TEST || role == PACK_ROLE_PEAK ||
                    (variant->embedding_size ? role == PACK_ROLE_EMBED
                                             : (role && role <= last_role) || role == PACK_ROLE_BATCH);
    if (!is_known) continue;
    if (!check_program(variant, &programs[i], context)) return false;
    if (programs[i].role == PACK_ROLE_VERIFY || programs[i].role == PACK_ROLE_DRAFTER_VERIFY)
      variant->verify_rows = larger(variant->verify_rows, programs[i].rows);
    if (programs[i].role == PACK_ROLE_BATCH)
      variant->batch_rows = larger(variant->batch_rows, programs[i].rows);
    roles |= 1U << programs[i].role;
    programs[variant->program_count++] = programs[i];
  }
  if (variant->embedding_size) return roles & 1U << PACK_ROLE_EMBED;
  uint32_t needed = 1U << PACK_ROLE_PREFILL | 1U << PACK_ROLE_PICK | 1U << PACK_ROLE_DECODE;
  if (variant->has_drafter)
    needed |= 1U << PACK_ROLE_DRAFTER_PREFILL | 1U << PACK_ROLE_DRAFTER_VERIFY | 1U << PACK_ROLE_DRAFT;
  return (roles & needed) == needed;
}

static bool check_self_tests(const Variant *variant) {
  for (uint32_t i = 0; i < variant->program_count; i++)
    if (variant->programs[i].expected_size > variant->fields[PACK_FIELD_REPORT].size) return false;
  return true;
}

// Returns the name of the first table that is wrong, or NULL.
static const char *check_tables(Variant *variant, const ingot_pack *pack, const PackTable *tables) {
  const PackVariant *header = variant->copies[PACK_TABLE_VARIANT];
  if (!is_name(variant, header->name)) return "name";
  variant->info.name = variant->bytes + header->name;
  variant->report_slots = header->report_slots;
  variant->api = header->api;
  variant->embedding_size = pack->info.embedding_size;
  variant->understood = header->api == PACK_API_VULKAN || header->api == PACK_API_WEBGPU;
  if (!check_requirements(variant)) return "requirements";
  if (!variant->understood) return NULL;
  if (!check_buffers(variant, variant->copies[PACK_TABLE_BUFFERS], pack)) return "buffers";
  if (!check_kernels(variant)) return "kernels";
  if (!check_programs(variant, variant->copies[PACK_TABLE_PROGRAMS], tables[PACK_TABLE_PROGRAMS].count,
                      pack->info.context))
    return "programs";
  if (!check_fields(variant, variant->copies[PACK_TABLE_FIELDS], tables[PACK_TABLE_FIELDS].count,
                    pack->info.vocabulary_size) ||
      !check_batch_field(variant))
    return "fields";
  return check_self_tests(variant) ? NULL : "self-test";
}

static ingot_status read_variant(Variant *variant, const ingot_pack *pack, const void *section, size_t size,
                                 ingot_error *error) {
  variant->info = (ingot_variant_info){sizeof variant->info, "?"};
  PackTable tables[PACK_TABLE_COUNT] = {0};
  if (!find_tables(tables, section, size)) return ingot_damaged(error, "a variant's tables are out of range");
  for (uint32_t id = PACK_TABLE_VARIANT; id < PACK_TABLE_COUNT; id++) {
    variant->copies[id] = copy_records(&pack->info.allocator, section, &tables[id], RECORD_SIZES[id]);
    if (!variant->copies[id]) return out_of_memory(error);
  }
  variant->bytes = (const char *)section + tables[PACK_TABLE_BYTES].offset;
  variant->byte_count = tables[PACK_TABLE_BYTES].count;
  variant->requirements = variant->copies[PACK_TABLE_REQUIREMENTS];
  variant->requirement_count = tables[PACK_TABLE_REQUIREMENTS].count;
  variant->buffers = variant->copies[PACK_TABLE_BUFFERS];
  variant->buffer_count = tables[PACK_TABLE_BUFFERS].count;
  variant->kernels = variant->copies[PACK_TABLE_KERNELS];
  variant->kernel_count = tables[PACK_TABLE_KERNELS].count;
  variant->bindings = variant->copies[PACK_TABLE_BINDINGS];
  variant->binding_count = tables[PACK_TABLE_BINDINGS].count;
  variant->steps = variant->copies[PACK_TABLE_STEPS];
  variant->step_count = tables[PACK_TABLE_STEPS].count;
  variant->programs = variant->copies[PACK_TABLE_PROGRAMS];
  variant->spans = variant->copies[PACK_TABLE_SPANS];
  variant->span_count = tables[PACK_TABLE_SPANS].count;

  const char *wrong = check_tables(variant, pack, tables);
  return wrong ? ingot_damaged(error, "variant %s has invalid %s", variant->info.name, wrong) : INGOT_OK;
}

static bool offers_drafter(const Variant *variant) {
  for (uint32_t i = 0; variant->understood && i < variant->buffer_count; i++)
    if (variant->buffers[i].flags & PACK_BUFFER_DRAFTER) return true;
  return false;
}

ingot_status ingot_variant_read(Variant *variant, const ingot_pack *pack, const void *section, size_t size,
                                ingot_error *error) {
  *variant = (Variant){0};
  TRY(read_variant(variant, pack, section, size, error));
  if (!pack->info.drafter_bytes || !offers_drafter(variant)) return INGOT_OK;
  variant->with_drafter = ingot_allocate(&pack->info.allocator, 1, sizeof *variant);
  if (!variant->with_drafter) return out_of_memory(error);
  variant->with_drafter->has_drafter = true;
  return read_variant(variant->with_drafter, pack, section, size, error);
}

void ingot_variant_free(Variant *variant, const ingot_allocator *allocator) {
  if (variant->with_drafter) ingot_variant_free(variant->with_drafter, allocator);
  ingot_release(allocator, variant->with_drafter);
  for (uint32_t id = 0; id < PACK_TABLE_COUNT; id++) ingot_release(allocator, variant->copies[id]);
}
