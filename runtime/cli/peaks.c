#include "runtime/cli/peaks.h"

#include <math.h>
#include <string.h>

typedef struct {
  Amounts amounts;
  double seconds;
} Total;

static void add_dispatch(void *user, const ingot_dispatch_info *dispatch) {
  Total *total = user;
  total->amounts.bytes += dispatch->bytes;
  total->amounts.flops += dispatch->flops;
  total->seconds += dispatch->seconds;
}

// A failure leaves zeros. If the device was lost, the next measurement says so.
static Total run_once(ingot_session *session, size_t program, uint32_t position) {
  Total total = {0};
  ingot_session_profile(session, program, position, add_dispatch, &total, NULL);
  return total;
}

Amounts measure_peaks(ingot_session *session) {
  enum { RUNS = 5 };
  const ingot_model *model = ingot_session_describe(session)->model;
  const ingot_program_info *program;
  Amounts peaks = {0};
  for (size_t i = 0; (program = ingot_model_program(model, i)); i++) {
    for (int run = 0; run < RUNS && strcmp(program->role, "peak") == 0; run++) {
      Total total = run_once(session, i, 0);
      if (total.seconds <= 0) continue;
      peaks.bytes = fmax(peaks.bytes, total.amounts.bytes / total.seconds);
      peaks.flops = fmax(peaks.flops, total.amounts.flops / total.seconds);
    }
  }
  return peaks;
}

Amounts token_cost(ingot_session *session, const char *role, uint32_t position) {
  const ingot_model *model = ingot_session_describe(session)->model;
  const ingot_program_info *program;
  for (size_t i = 0; (program = ingot_model_program(model, i)); i++) {
    if (strcmp(program->role, role) != 0 || program->position_limit) continue;
    Amounts all = run_once(session, i, position).amounts;
    return (Amounts){all.bytes / program->rows, all.flops / program->rows};
  }
  return (Amounts){0};
}
