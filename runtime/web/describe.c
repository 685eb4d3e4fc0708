// Hands the pack's checked tables to JavaScript. package/tables.d.ts has the shapes.
#include "runtime/web/host.h"

static void put_requirement(const Variant *variant, const PackRequirement *requirement) {
  static const char *const KINDS[] = {[PACK_REQUIRE_WEB_FEATURE] = "feature",
                                      [PACK_REQUIRE_WEB_LIMIT] = "limit",
                                      [PACK_REQUIRE_WEB_LANGUAGE] = "language",
                                      [PACK_REQUIRE_WEB_SUBGROUPS] = "subgroups",
                                      [PACK_REQUIRE_WEB_NOT_VENDOR] = "not-vendor"};
  const char *kind = requirement->kind < COUNT_OF(KINDS) ? KINDS[requirement->kind] : NULL;
  put_string("kind", kind ? kind : "other");
  put_string("name", variant->bytes + requirement->name);
  host_number("least", requirement->values[0]);
  host_number("most", requirement->values[1]);
}

static void put_buffer(const PackBuffer *buffer, uint32_t context) {
  bool is_weights = buffer->kind == PACK_BUFFER_WEIGHTS;
  host_number("size", is_weights || buffer_is_per_session(buffer) ? (double)buffer_size(buffer, context) : 0);
  host_number("snapshotSize", (double)snapshot_size(buffer));
  if (is_weights)
    host_number("start",
                (double)(ingot_find_section(engine.pack, buffer->section)->offset + buffer->section_offset));
}

static void put_kernel(const Variant *variant, const PackKernel *kernel) {
  put_string("name", variant->bytes + kernel->name);
  host_text("code", variant->bytes + kernel->code_offset, kernel->code_size);
  host_number("bindingCount", kernel->binding_count);
}

static void put_binding(const PackBinding *binding) {
  host_number("buffer", binding->buffer);
  host_number("writable", binding->writable);
  host_number("offset", (double)binding->offset);
  host_number("size", (double)binding->size);
}

static void put_numbers(const char *key, const uint32_t *numbers, size_t count) {
  host_begin(key, true);
  for (size_t i = 0; i < count; i++) host_number(NULL, numbers[i]);
  host_end();
}

static void put_step(const PackStep *step) {
  host_number("kernel", step->kernel);
  host_number("firstBinding", step->first_binding);
  put_numbers("groups", step->groups, COUNT_OF(step->groups));
  put_numbers("parameters", step->parameters, COUNT_OF(step->parameters));
}

// Kernels are slow to compile, so a program that will never run is given no steps.
static bool is_used(const PackProgram *program, ingot_speculation speculation) {
  return program->role != PACK_ROLE_VERIFY || speculation == INGOT_SPECULATE_NGRAM;
}

static void put_program(const Variant *variant, const PackProgram *program, ingot_speculation speculation) {
  put_string("name", variant->bytes + program->name);
  host_number("isScore", program->role == PACK_ROLE_SCORE);
  uint32_t count = is_used(program, speculation) ? program->step_count : 0;
  PUT_LIST("steps", i, count, put_step(&variant->steps[program->first_step + i]));
  if (program->role == PACK_ROLE_SELF_TEST)
    host_bytes("expected", variant->bytes + program->expected_offset, program->expected_size);
}

static void put_field(const char *key, const PackField *field) {
  host_begin(key, false);
  host_number("buffer", field->buffer);
  host_number("offset", field->offset);
  host_end();
}

ingot_status EXPORT(describe_variant)(uint32_t index, uint32_t context, ingot_speculation speculation) {
  const Variant *variant = &engine.pack->variants[index];
  if (speculation == INGOT_SPECULATE_DRAFT) variant = variant->with_drafter;
  put_string("name", variant->info.name);
  PUT_LIST("requirements", i, variant->requirement_count,
           put_requirement(variant, &variant->requirements[i]));
  PUT_LIST("buffers", i, variant->buffer_count, put_buffer(&variant->buffers[i], context));
  PUT_LIST("kernels", i, variant->kernel_count, put_kernel(variant, &variant->kernels[i]));
  PUT_LIST("bindings", i, variant->binding_count, put_binding(&variant->bindings[i]));
  PUT_LIST("programs", p, variant->program_count, put_program(variant, &variant->programs[p], speculation));
  put_field("report", &variant->fields[PACK_FIELD_REPORT]);
  put_field("logits", &variant->fields[PACK_FIELD_LOGITS]);
  return INGOT_OK;
}

static void put_summary(const Variant *variant) {
  put_string("name", variant->info.name);
  host_number("isWeb", variant->api == PACK_API_WEBGPU);
  host_number("isUnderstood", variant->understood);
  host_number("hasDrafter", variant->with_drafter != NULL);
}

ingot_status EXPORT(describe_pack)(void) {
  const ingot_pack *pack = engine.pack;
  put_string("name", pack->info.name);
  put_string("quantization", pack->info.quantization);
  host_number("context", pack->info.context);
  host_number("maxContext", pack->info.max_context);
  PUT_LIST("variants", i, pack->variant_count, put_summary(&pack->variants[i]));
  return INGOT_OK;
}
