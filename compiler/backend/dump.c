// What --dump writes: graph.txt, and for each variant a folder with plan.txt and its kernels.
#include "compiler/backend/variant.h"
#include "compiler/base/path.h"
#include "compiler/kir/listing.h"
#include "compiler/kir/spirv.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

typedef void Writer(FILE *file, const void *subject);

static bool write_file(const char *path, Writer *write, const void *subject, Error *error) {
  FILE *file = fopen(path, "wb");
  if (file) {
    write(file, subject);
    bool failed = ferror(file);
    if (!fclose(file) && !failed) return true;
  }
  return fail(error, "cannot write %s: %s", path, strerror(errno));
}

static void write_work(FILE *file, const char *part, const StageWork *work) {
  for (size_t i = 0; work->formula && i < work->formula->blocks.count; i++) {
    const Block *block = &work->formula->blocks.items[i];
    fprintf(file, "    %s[%u]:", part, block->layout.width);
    for (const Term *term = block->terms.items; term < END_OF(block->terms); term++) {
      fprintf(file, " %s", op_kind_name(term->kind));
      if (term->kind == OP_STORE || term_reads_activation(term)) fprintf(file, "(a%u)", term->activation);
    }
    fputc('\n', file);
  }
}

static void write_stage(FILE *file, const Stage *stage) {
  const Matrix *matrix = stage->matrix;
  if (stage->layer != NO_LAYER) fprintf(file, "  layer %u", stage->layer);
  fprintf(file, "  %s", stage->core ? stage->epilogue.name : stage->prologue.name);
  for (size_t i = 0; matrix && i < matrix->segment_count; i++) {
    const Segment *segment = &matrix->segments[i];
    fprintf(file, "%s %s, %u x %u, at byte %" PRIu64, i ? ";" : ":", segment->format->name,
            segment->strips * STRIP_ROWS, matrix->tiles * TILE_COLUMNS, segment->offset);
  }
  fputc('\n', file);
  write_work(file, "prologue", &stage->prologue);
  write_work(file, "epilogue", &stage->epilogue);
}

static void write_graph(FILE *file, const void *subject) {
  const Model *model = subject;
  fputs("Operations\n", file);
  for (size_t i = 0; i < model->graph.ops.count; i++) {
    const Op *op = model->graph.ops.items[i];
    fprintf(file, "  %%%u[%u] = %s", op->index, op->width, op_kind_name(op->kind));
    for (size_t j = 0; j < op_input_count(op); j++) fprintf(file, " %%%u", op->inputs[j]->index);
    if (op->kind == OP_NUMBER) fprintf(file, " %g", op->number);
    fprintf(file, "%s%s\n", op->weight ? " " : "", op->weight ? op->weight->name : "");
  }
  fputs("\nFused stages\n", file);
  for (size_t i = 0; i < model->plan.stages.count; i++) write_stage(file, &model->plan.stages.items[i]);
}

bool dump_model(const Model *model, const char *folder, Error *error) {
  return write_file(arena_format(model->graph.arena, "%s/graph.txt", folder), write_graph, model, error);
}

static void write_tensors(FILE *file, const char *verb, const Tensors *tensors) {
  for (Tensor *const *tensor = tensors->items; tensor < END_OF(*tensors); tensor++)
    fprintf(file, " %s %s[%u+%u]", verb, (*tensor)->name, (*tensor)->offset, (*tensor)->size);
}

static void write_plan(FILE *file, const void *subject) {
  static const char *const kinds[] = {[PACK_BUFFER_WEIGHTS] = "weights",
                                      [PACK_BUFFER_WORK] = "work",
                                      [PACK_BUFFER_STATE] = "state",
                                      [PACK_BUFFER_REPORT] = "report",
                                      [PACK_BUFFER_BATCH] = "batch"};
  const Variant *variant = subject;
  fputs("Buffers\n", file);
  for (size_t i = 0; i < variant->buffers.count; i++) {
    const PackBuffer *buffer = &variant->buffers.items[i];
    fprintf(file, "  %zu: %s, %" PRIu64 " bytes\n", i, kinds[buffer->kind],
            buffer->size + (uint64_t)buffer->bytes_per_position * variant->env.context);
  }
  for (size_t i = 0; i < variant->programs.count; i++) {
    const Program *program = &variant->programs.items[i];
    fprintf(file, "\nProgram %s\n", program->name);
    for (size_t j = 0; j < program->tasks.count; j++) {
      const Task *task = &program->tasks.items[j];
      if (task->submit) fputs("  submit\n", file);
      fprintf(file, "  %02u-%s %ux%ux%u", task->kernel, task->name, task->groups[0], task->groups[1],
              task->groups[2]);
      write_tensors(file, "reads", &task->reads);
      write_tensors(file, "writes", &task->writes);
      fputc('\n', file);
    }
  }
}

static void write_listing(FILE *file, const void *kernel) {
  kir_write_listing(file, &((const Kernel *)kernel)->ir);
}

static void write_module(FILE *file, const void *kernel) {
  const Words *code = &((const Kernel *)kernel)->code;
  fwrite(code->items, sizeof *code->items, code->count, file);
}

static void write_text(FILE *file, const void *text) { fputs(text, file); }

bool dump_variant(Variant *variant, const char *folder, Error *error) {
  Arena *arena = &variant->arena;
  folder = arena_format(arena, "%s/%s", folder, variant->env.target->name);
  if (!path_make_folder(arena, folder, error) ||
      !write_file(arena_format(arena, "%s/plan.txt", folder), write_plan, variant, error))
    return false;
  for (size_t i = 0; i < variant->kernels.count; i++) {
    const Kernel *kernel = &variant->kernels.items[i];
    const char *stem = arena_format(arena, "%s/%02zu-%s", folder, i, kernel->name);
    bool webgpu = variant->env.target->webgpu;
    const char *assembly = webgpu ? NULL : spirv_disassemble(arena, kernel->code);
    if (!write_file(arena_format(arena, "%s.kir", stem), write_listing, kernel, error) ||
        !write_file(arena_format(arena, "%s.%s", stem, webgpu ? "wgsl" : "spv"), write_module, kernel,
                    error) ||
        (assembly && !write_file(arena_format(arena, "%s.spvasm", stem), write_text, assembly, error)))
      return false;
  }
  return true;
}
