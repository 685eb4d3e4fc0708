#include "compiler/cli/tune_report.h"

enum { LABEL_WIDTH = 22, COLUMN_WIDTH = 13 };

typedef struct {
  const char *names[MOST_MEASURES];
  size_t count;
} Columns;

static void print_row(const Candidate *candidate, const Columns *columns, const Candidate *first,
                      const Candidate *winner) {
  fprintf(stderr, "%c %-*s", candidate == winner ? '*' : ' ', LABEL_WIDTH - 2, candidate->label);
  if (candidate->dropped) {
    fprintf(stderr, "  dropped: %s\n", candidate->reason.message);
  } else if (candidate->twin) {
    fprintf(stderr, "  the same kernels as %s\n", candidate->twin->label);
  } else {
    for (size_t i = 0; i < columns->count; i++)
      fprintf(stderr, "%*.2f", COLUMN_WIDTH, 1e6 * candidate->seconds[i]);
    fprintf(stderr, "%7.1f%%", 100 * candidate->noise);
    if (candidate != first && !first->dropped)
      fprintf(stderr, "%+7.1f%%", 100 * (candidate->score / first->score - 1));
    fputc('\n', stderr);
  }
}

static json_t *row_as_json(const Candidate *candidate, const Columns *columns) {
  json_t *row = json_pack("{ss}", "value", candidate->label);
  if (candidate->dropped) {
    json_object_set_new(row, "dropped", json_string_nocheck(candidate->reason.message));
  } else if (candidate->twin) {
    json_object_set_new(row, "same_as", json_string(candidate->twin->label));
  } else {
    json_t *seconds = json_object();
    for (size_t i = 0; i < columns->count; i++)
      json_object_set_new(seconds, columns->names[i], json_real(candidate->seconds[i]));
    json_object_update_new(row, json_pack("{so sf sf}", "seconds_per_token", seconds, "score",
                                          candidate->score, "noise", candidate->noise));
  }
  return row;
}

void report_batch(void *batches, const char *title, const Batch *batch, const Candidate *winner) {
  const Workload *workload = &batch->workload;
  Columns columns = {.count = workload_size(workload)};
  fprintf(stderr, "\n%-*s", LABEL_WIDTH, title);
  for (size_t i = 0; i < columns.count; i++) {
    columns.names[i] = measure_name(&batch->proxy->recipe.job->arena, workload->measures[i]);
    fprintf(stderr, "%*s", COLUMN_WIDTH, columns.names[i]);
  }
  fputs("   noise    time  (microseconds a token)\n", stderr);

  json_t *rows = json_array();
  for (size_t i = 0; i < batch->candidates.count; i++) {
    print_row(&batch->candidates.items[i], &columns, batch->candidates.items, winner);
    json_array_append_new(rows, row_as_json(&batch->candidates.items[i], &columns));
  }
  json_array_append_new(batches, json_pack("{ss ss? so}", "keys", title, "chosen",
                                           winner ? winner->label : NULL, "candidates", rows));
}
