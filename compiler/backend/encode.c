// Builds each distinct kernel once, checks it against the target, and writes the variant's section.
#include "compiler/backend/variant.h"
#include "compiler/kernels/batch.h"
#include "compiler/kernels/overlap.h"
#include "compiler/kernels/rows.h"
#include "compiler/kernels/self_test.h"
#include "compiler/kir/narrow.h"

#include <string.h>

enum { MOST_GROUPS = 65535 };

typedef struct {
  Variant *variant;
  LIST(const Task *) built; // one for each distinct spec
  Bytes tables[PACK_TABLE_COUNT];
  uint32_t strides[PACK_TABLE_COUNT];
} Encoder;

// Returns the index of the first record added.
static uint32_t add_records(Encoder *encoder, PackTableId table, const void *records, size_t count,
                            size_t stride) {
  encoder->strides[table] = (uint32_t)stride;
  return (uint32_t)(bytes_append(&encoder->variant->arena, &encoder->tables[table], records, count * stride) /
                    stride);
}

#define ADD_RECORD(encoder, table, record) add_records(encoder, table, &(record), 1, sizeof(record))

static uint32_t add_bytes(Encoder *encoder, const void *bytes, size_t size) {
  uint32_t offset = add_records(encoder, PACK_TABLE_BYTES, bytes, size, 1);
  add_records(encoder, PACK_TABLE_BYTES, NULL, -size % 4, 1);
  return offset;
}

static uint32_t add_name(Encoder *encoder, const char *name) {
  return add_bytes(encoder, name, strlen(name) + 1);
}

static bool check_limits(const Target *target, const KirKernel *kernel, const uint32_t groups[3],
                         Error *error) {
  if (kernel->threads > target->max_threads)
    return fail(error, "it has %u invocations, and the target allows %u", kernel->threads,
                target->max_threads);
  if (kernel->shared_bytes > target->shared_kib * 1024)
    return fail(error, "it needs %u bytes of workgroup memory, and the target has %u KiB",
                kernel->shared_bytes, target->shared_kib);
  for (size_t i = 0; i < 3; i++)
    if (groups[i] > MOST_GROUPS)
      return fail(error, "it needs %u workgroups in one dimension, and devices promise %d", groups[i],
                  MOST_GROUPS);
  return true;
}

static Kernel emit_kernel(Variant *variant, const Task *task, const KirKernel *ir) {
  uint32_t last_if_reporting = task->spec.env->row_table ? BINDING_SESSIONS : BINDING_REPORT;
  Kernel kernel = {task->name, *ir, task->reports ? last_if_reporting + 1 : BINDING_COUNT};
  const Target *target = variant->env.target;
  if (!target->webgpu) {
    kernel.code = spirv_emit(&variant->arena, ir);
    return kernel;
  }
  const char *names[BINDING_COUNT] = {[BINDING_WORK] = "work",
                                      [BINDING_STATE] = task->reports ? "report" : "state",
                                      [BINDING_CONSTANTS] = "constants",
                                      [BINDING_WEIGHTS] = "weights"};
  WgslModule module = wgsl_emit(&variant->arena, ir, real_subgroup_size(target), names);
  kernel.code = (Words){(void *)module.text.items, module.text.count / 4};
  kernel.views = module.views;
  kernel.binding_count = (uint32_t)module.views.count;
  kernel.ir.shared_bytes = module.shared_bytes;
  return kernel;
}

static bool validate(const Variant *variant, const Kernel *kernel, Error *error) {
  if (variant->env.target->webgpu || !spirv_tools_understand(kernel->ir.uses)) return true;
  return spirv_validate(kernel->code, error);
}

// Different specs can still give the same code, such as one kernel for several prefill sizes.
static bool add_kernel(Encoder *encoder, Kernel kernel, uint32_t *index, Error *error) {
  Variant *variant = encoder->variant;
  Words code = kernel.code;
  for (*index = 0; *index < variant->kernels.count; ++*index) {
    const Kernel *known = &variant->kernels.items[*index];
    if (known->code.count == code.count && !memcmp(known->code.items, code.items, code.count * 4))
      return true;
  }
  if (!validate(variant, &kernel, error)) return false;
  PUSH(&variant->arena, variant->kernels, kernel);
  PackKernel record = {add_name(encoder, kernel.name), .code_size = (uint32_t)code.count * 4,
                       .binding_count = kernel.binding_count};
  record.code_offset = add_bytes(encoder, code.items, record.code_size);
  ADD_RECORD(encoder, PACK_TABLE_KERNELS, record);
  return true;
}

// Programs of other roles have no report in which to tell of a stall. They still share these ones' kernels.
static bool reports_stalls(const Program *program) {
  return program->rows <= MATVEC_ROWS &&
         (program->role == PACK_ROLE_DECODE || program->role == PACK_ROLE_VERIFY ||
          program->role == PACK_ROLE_DRAFTER_VERIFY || program->role == PACK_ROLE_DRAFT ||
          program->role == PACK_ROLE_BATCH || program->role == PACK_ROLE_SCORE);
}

// Fills in the task's kernel and workgroups.
static bool build(Encoder *encoder, Task *task, bool is_in_model, Error *error) {
  for (size_t i = 0; i < encoder->built.count; i++) {
    const Task *known = encoder->built.items[i];
    if (known->build != task->build || !same_spec(&known->spec, &task->spec)) continue;
    task->kernel = known->kernel;
    task->can_overlap = known->can_overlap;
    memcpy(task->groups, known->groups, sizeof task->groups);
    return true;
  }
  Launch launch = task->build(&encoder->variant->arena, &task->spec);
  const Target *target = encoder->variant->env.target;
  task->can_overlap = is_in_model && may_overlap(&task->spec) && !launch.never_overlaps &&
                      overlap_enclose(&encoder->variant->arena, &task->spec, &launch);
  if (target->device_subgroup_size && launch.kernel.threads >= target->subgroup_size)
    launch.kernel = kir_narrow(&encoder->variant->arena, &launch.kernel, target->subgroup_size,
                               target->device_subgroup_size);
  if (target->addresses) launch.kernel.uses |= KIR_USES_ADDRESSES;
  if (target->wide_loads) launch.kernel.uses |= KIR_USES_WIDE_LOADS;
  memcpy(task->groups, launch.groups, sizeof task->groups);
  PUSH(&encoder->variant->arena, encoder->built, task);
  Kernel kernel = emit_kernel(encoder->variant, task, &launch.kernel);
  encoder->variant->over_limit = !check_limits(target, &kernel.ir, launch.groups, error);
  return (!encoder->variant->over_limit && add_kernel(encoder, kernel, &task->kernel, error)) ||
         fail_within(error, "the %s kernel for %u rows", task->name, task->spec.rows);
}

// Steps share equal runs.
static uint32_t add_run(Encoder *encoder, const PackBinding *run, size_t count) {
  const Bytes *known = &encoder->tables[PACK_TABLE_BINDINGS];
  size_t size = count * sizeof *run;
  for (size_t offset = 0; offset + size <= known->count; offset += sizeof *run)
    if (!memcmp(known->items + offset, run, size)) return (uint32_t)(offset / sizeof *run);
  return add_records(encoder, PACK_TABLE_BINDINGS, run, count, sizeof *run);
}

static uint32_t add_bindings(Encoder *encoder, const Task *task) {
  PackBinding run[BINDING_COUNT] = {
      [BINDING_WORK] = {BUFFER_WORK, true},
      [BINDING_STATE] = {task->reports ? BUFFER_REPORT : task->state_buffer, true},
      [BINDING_CONSTANTS] = {task->constants_buffer},
      [BINDING_WEIGHTS] = {task->weights_buffer},
  };
  Variant *variant = encoder->variant;
  if (task->spec.env->row_table) run[BINDING_WORK].buffer = variant->batch_buffer;
  if (task->spec.env->row_table && task->reports) run[BINDING_SESSIONS] = (PackBinding){BUFFER_WORK, true};
  if (!variant->env.target->webgpu) return add_run(encoder, run, BINDING_COUNT);
  const WgslViews *views = &variant->kernels.items[task->kernel].views;
  PackBinding *viewed = NEW(&variant->arena, PackBinding, views->count);
  for (size_t i = 0; i < views->count; i++) {
    const WgslView *view = &views->items[i];
    viewed[i] = (PackBinding){run[view->binding].buffer, view->writable, view->offset, view->size};
  }
  return add_run(encoder, viewed, views->count);
}

static bool add_program(Encoder *encoder, const Program *program, Error *error) {
  PackProgram record = {add_name(encoder, program->name),
                        program->role,
                        program->rows,
                        program->position_limit,
                        .first_step = (uint32_t)(encoder->tables[PACK_TABLE_STEPS].count / sizeof(PackStep)),
                        .step_count = (uint32_t)program->tasks.count};
  if (program->role == PACK_ROLE_SELF_TEST) {
    uint32_t expected[SELF_TEST_WORDS];
    self_test_expected(encoder->variant->env.target, expected);
    record.expected_offset = add_bytes(encoder, expected, sizeof expected);
    record.expected_size = sizeof expected;
  }
  ADD_RECORD(encoder, PACK_TABLE_PROGRAMS, record);

  bool is_in_model = program->role != PACK_ROLE_SELF_TEST && program->role != PACK_ROLE_PEAK;
  uint32_t number = OVERLAP_NUMBERS; // none overlaps before a gather has cleared the counters
  for (size_t i = 0; i < program->tasks.count; i++) {
    Task *task = &program->tasks.items[i];
    if (!build(encoder, task, is_in_model, error)) return false;
    // Nearly every step needs the one before. Validation layers would report a hazard for the few that do
    // not, since they share a buffer.
    PackStep step = {.kernel = task->kernel,
                     .flags = (i ? PACK_STEP_BARRIER : 0) | (task->submit ? PACK_STEP_SUBMIT : 0),
                     .first_binding = add_bindings(encoder, task),
                     .bytes = (float)task->cost.bytes,
                     .bytes_per_position = (float)task->cost.bytes_per_position,
                     .flops = (float)task->cost.flops,
                     .flops_per_position = (float)task->cost.flops_per_position};
    memcpy(step.groups, task->groups, sizeof step.groups);
    memcpy(step.parameters, task->parameters, sizeof step.parameters);
    if (task->build == gather_kernel && reports_stalls(program)) number = 0;
    if (task->can_overlap && number < OVERLAP_NUMBERS) {
      step.flags |= PACK_STEP_OVERLAPS;
      step.parameters[PARAMETER_MODE] |= overlap_parameter(number++);
    }
    ADD_RECORD(encoder, PACK_TABLE_STEPS, step);
  }
  return true;
}

static void add_requirements(Encoder *encoder) {
  Requirements requirements = variant_requirements(encoder->variant);
  encoder->strides[PACK_TABLE_REQUIREMENTS] = sizeof(PackRequirement); // there may be none
  for (size_t i = 0; i < requirements.count; i++) {
    PackRequirement record = {requirements.items[i].kind, add_name(encoder, requirements.items[i].name)};
    memcpy(record.values, requirements.items[i].values, sizeof record.values);
    ADD_RECORD(encoder, PACK_TABLE_REQUIREMENTS, record);
  }
}

static void join_tables(Encoder *encoder) {
  Variant *variant = encoder->variant;
  struct {
    uint32_t count, reserved;
    PackTable tables[PACK_TABLE_COUNT];
  } directory = {PACK_TABLE_COUNT};
  bytes_append(&variant->arena, &variant->section, NULL, sizeof directory);
  for (size_t i = 0; i < PACK_TABLE_COUNT; i++) {
    const Bytes *table = &encoder->tables[i];
    bytes_append(&variant->arena, &variant->section, NULL, -variant->section.count % 8);
    size_t offset = bytes_append(&variant->arena, &variant->section, table->items, table->count);
    directory.tables[i] =
        (PackTable){(uint32_t)offset, (uint32_t)(table->count / encoder->strides[i]), encoder->strides[i]};
  }
  memcpy(variant->section.items, &directory, sizeof directory);
}

bool variant_encode(Variant *variant, Error *error) {
  Encoder encoder = {variant};
  const Target *target = variant->env.target;
  PackVariant header = {add_name(&encoder, target->name), target->webgpu ? PACK_API_WEBGPU : PACK_API_VULKAN,
                        REPORT_SLOTS};
  ADD_RECORD(&encoder, PACK_TABLE_VARIANT, header);
  add_records(&encoder, PACK_TABLE_BUFFERS, variant->buffers.items, variant->buffers.count,
              sizeof(PackBuffer));
  add_records(&encoder, PACK_TABLE_FIELDS, variant->fields.items, variant->fields.count, sizeof(PackField));
  add_records(&encoder, PACK_TABLE_SPANS, variant->spans.items, variant->spans.count, sizeof(PackSpan));
  for (size_t i = 0; i < variant->programs.count; i++)
    if (!add_program(&encoder, &variant->programs.items[i], error)) return false;
  add_requirements(&encoder);
  join_tables(&encoder);
  return true;
}
