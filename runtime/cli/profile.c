// `ingot bench --profile`: where each program's time goes, by kernel.
#include "runtime/cli/bench.h"

#include <string.h>

typedef struct {
  const char *name;
  uint32_t calls;
  double bytes, flops;
  double *seconds; // of all its calls, for each run
} KernelTotal;

typedef struct {
  KernelTotal *kernels; // in order of first use
  size_t kernel_count;
  uint32_t run, runs; // run 0 is the warm-up
} Profile;

static void add_dispatch(void *user, const ingot_dispatch_info *dispatch) {
  Profile *profile = user;
  size_t i = 0;
  while (i < profile->kernel_count && strcmp(profile->kernels[i].name, dispatch->kernel) != 0) i++;
  if (i == profile->kernel_count) {
    profile->kernels = resize(profile->kernels, ++profile->kernel_count, sizeof *profile->kernels);
    profile->kernels[i] =
        (KernelTotal){dispatch->kernel, .seconds = resize(NULL, profile->runs, sizeof(double))};
    memset(profile->kernels[i].seconds, 0, profile->runs * sizeof(double));
  }
  KernelTotal *kernel = &profile->kernels[i];
  kernel->seconds[profile->run] += dispatch->seconds;
  if (profile->run) return;
  kernel->calls++;
  kernel->bytes += dispatch->bytes;
  kernel->flops += dispatch->flops;
}

static json_t *describe_total(const KernelTotal *total, double seconds) {
  double per_second = seconds > 0 ? 1 / seconds : 0;
  return json_pack("{ss si sf sf sf sf}", "name", total->name, "calls", (int)total->calls, "seconds_per_call",
                   seconds / total->calls, "seconds", seconds, "gb_per_second",
                   total->bytes * per_second / 1e9, "tflop_per_second", total->flops * per_second / 1e12);
}

static json_t *profile_program(const Bench *bench, size_t index, const ingot_program_info *program,
                               uint32_t depth) {
  Profile profile = {.runs = bench->repeats + 1};
  // The run takes its sampling settings, and the state before `depth`, from this reply.
  if (!bench->embeds) bench_generate(bench, depth + 1, 1);
  for (; profile.run < profile.runs; profile.run++) {
    ingot_error error;
    check(ingot_session_profile(bench->session, index, depth, add_dispatch, &profile, &error), &error);
  }
  json_t *kernels = json_array();
  KernelTotal all = {program->name};
  double all_seconds = 0;
  for (KernelTotal *kernel = profile.kernels; kernel < profile.kernels + profile.kernel_count; kernel++) {
    double seconds = median(kernel->seconds + 1, bench->repeats);
    json_array_append_new(kernels, describe_total(kernel, seconds));
    all.calls += kernel->calls;
    all.bytes += kernel->bytes;
    all.flops += kernel->flops;
    all_seconds += seconds;
    free(kernel->seconds);
  }
  free(profile.kernels);
  json_t *result = describe_total(&all, all_seconds);
  json_object_update_new(result, json_pack("{ss si si so}", "role", program->role, "rows", (int)program->rows,
                                           "depth", (int)depth, "kernels", kernels));
  return result;
}

static double number_at(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

static void print_row(const char *name, const json_t *row, double all_seconds) {
  printf("  %-36s %6.0f %10.2f %10.1f %5.1f%% %8.1f %8.2f\n", name, number_at(row, "calls"),
         1e6 * number_at(row, "seconds_per_call"), 1e6 * number_at(row, "seconds"),
         all_seconds > 0 ? 100 * number_at(row, "seconds") / all_seconds : 0, number_at(row, "gb_per_second"),
         number_at(row, "tflop_per_second"));
}

static void print_program(const json_t *result) {
  printf("\n%s at depth %.0f\n", json_string_value(json_object_get(result, "name")),
         number_at(result, "depth"));
  printf("  %-36s %6s %10s %10s %6s %8s %8s\n", "kernel", "calls", "us/call", "us", "share", "GB/s",
         "TFLOP/s");
  size_t index;
  json_t *kernel;
  json_array_foreach (json_object_get(result, "kernels"), index, kernel)
    print_row(json_string_value(json_object_get(kernel, "name")), kernel, number_at(result, "seconds"));
  print_row("all", result, number_at(result, "seconds"));
  flush_output();
}

// Returns how many depths the program is profiled at.
static int choose_depths(const ingot_program_info *program, uint32_t largest_prefill, uint32_t depths[2]) {
  if (strcmp(program->role, "prefill") == 0) {
    depths[0] = 0;
    depths[1] = 3072;
    return program->rows == largest_prefill ? 2 : 1;
  }
  if (strcmp(program->role, "embed") == 0) {
    depths[0] = 127; // texts of 128 tokens
    return 1;
  }
  depths[0] = strcmp(program->role, "decode") == 0 || strcmp(program->role, "pick") == 0 ? 64 : 1024;
  depths[1] = 3968;
  return strcmp(program->role, "decode") == 0 ? 2 : 1;
}

// Negative if the program does not fit the context. An embedding model's rows are those of several texts.
static int64_t deepest_depth(const Bench *bench, const ingot_program_info *program) {
  int64_t context = ingot_session_describe(bench->session)->context;
  if (bench->embeds) return (program->rows < context ? program->rows : context) - 1;
  int64_t deepest = context - program->rows;
  return program->position_limit && deepest >= program->position_limit ? program->position_limit - 1
                                                                       : deepest;
}

void bench_profile(const Bench *bench) {
  const ingot_session_info *session = ingot_session_describe(bench->session);
  const ingot_program_info *program;
  uint32_t largest_prefill = 0;
  for (size_t i = 0; (program = ingot_model_program(session->model, i)); i++)
    if (strcmp(program->role, "prefill") == 0 && program->rows > largest_prefill)
      largest_prefill = program->rows;

  json_t *results = json_array();
  for (size_t i = 0; (program = ingot_model_program(session->model, i)); i++) {
    if (!bench_wants(bench, program->name) && !bench_wants(bench, program->role)) continue;
    int64_t deepest = deepest_depth(bench, program);
    if (deepest < 0 || (!bench->only && strcmp(program->role, "peak") == 0)) continue;
    uint32_t depths[2];
    int count = choose_depths(program, largest_prefill, depths);
    for (int d = 0; d < count && (d == 0 || depths[0] < deepest); d++) {
      json_t *result =
          profile_program(bench, i, program, depths[d] < deepest ? depths[d] : (uint32_t)deepest);
      if (!bench->result) print_program(result);
      json_array_append_new(results, result);
    }
  }
  if (json_array_size(results) == 0) die(EXIT_USAGE, "no program matches --only and fits the context");
  if (bench->result) json_object_set(bench->result, "programs", results);
  json_decref(results);
}
