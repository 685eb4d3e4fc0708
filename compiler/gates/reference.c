#include "compiler/gates/reference.h"

#include "compiler/base/half.h"
#include "compiler/base/numbers.h"

Reference reference_blank(Arena *arena, const TestSet *set, Stops stops) {
  Reference reference = {set, stops, NEW(arena, Reply, set->samples.count),
                         NEW(arena, uint16_t, (size_t)WHOLE_ROWS * set->vocabulary)};
  for (size_t i = set->prompt_count; i < set->samples.count; i++) {
    Tokens window = set->samples.items[i].given;
    size_t count = window.count - 1;
    reference.replies[i] =
        (Reply){{window.items + 1, count, count}, {NEW(arena, Prediction, count), count, count}};
  }
  return reference;
}

Span *reference_spans(Arena *arena, const Reference *reference) {
  const TestSet *set = reference->set;
  Span *spans = NEW(arena, Span, set->samples.count);
  for (size_t i = 0; i < set->samples.count; i++) {
    Tokens given = set->samples.items[i].given, reply = reference->replies[i].tokens, all = {0};
    tokens_append(arena, &all, given.items, i < set->prompt_count ? given.count : 1);
    tokens_append(arena, &all, reply.items, reply.count ? reply.count - 1 : 0);
    spans[i] = (Span){all.items, (uint32_t)all.count, (uint32_t)reply.count};
  }
  return spans;
}

// They lie at even steps through the first window, counted from its end.
uint16_t *reference_whole_row(const Reference *reference, size_t sample, uint32_t row) {
  if (sample != reference->set->prompt_count) return NULL;
  uint32_t rows = (uint32_t)reference->replies[sample].tokens.count;
  uint32_t step = divide_up(rows, WHOLE_ROWS), from_end = rows - 1 - row;
  return from_end % step ? NULL
                         : reference->whole_rows + (size_t)(from_end / step) * reference->set->vocabulary;
}

typedef struct {
  Job *job;
  Reference *reference;
  bool finite;
} Reading;

static void keep_whole_row(const float *logits, uint32_t count, uint16_t *kept) {
  double sum = 0;
  for (uint32_t i = 0; i < count; i++) sum += logits[i];
  for (uint32_t i = 0; i < count; i++) kept[i] = half_from_float(logits[i] - (float)(sum / count));
}

static void predict(void *user, size_t window, uint32_t row, const float *logits) {
  Reading *reading = user;
  const TestSet *set = reading->reference->set;
  Reply *reply = &reading->reference->replies[set->prompt_count + window];
  reading->finite &= logits_are_finite(logits, set->vocabulary);
  reply->predictions.items[row] = prediction_make(logits, set->vocabulary, reply->tokens.items[row]);
  uint16_t *kept = reference_whole_row(reading->reference, set->prompt_count + window, row);
  if (kept) keep_whole_row(logits, set->vocabulary, kept);
}

static void report_progress(void *user, uint64_t done, uint64_t total) {
  job_count(((Reading *)user)->job, "reading the text on the CPU", done, total, "tokens");
}

bool reference_compute(Job *job, const Interpreter *interpreter, const TestSet *set, Stops stops,
                       Reference *reference, Error *error) {
  *reference = reference_blank(&job->arena, set, stops);
  if (!greedy_replies(job, interpreter, set->samples.items, set->prompt_count, set->vocabulary, stops.ids,
                      reference->replies, error))
    return false;
  Reading reading = {job, reference, true};
  Observer observer = {predict, .progress = report_progress, .user = &reading};
  return interpreter_run(interpreter, reference_spans(&job->arena, reference) + set->prompt_count,
                         set->samples.count - set->prompt_count, observer, error) &&
         (reading.finite || fail(error, "the model's logits on the CPU are NaN or infinite"));
}
