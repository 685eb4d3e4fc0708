#include "compiler/gates/reference.h"

#include "compiler/base/half.h"
#include "compiler/base/numbers.h"

Reference reference_blank(Arena *arena, const Exam *exam, Stops stops) {
  Reference reference = {exam, stops, NEW(arena, Reply, exam->passages.count),
                         NEW(arena, uint16_t, (size_t)WHOLE_ROWS * exam->vocabulary)};
  for (size_t i = exam->prompt_count; i < exam->passages.count; i++) {
    Tokens window = exam->passages.items[i].given;
    size_t count = window.count - 1;
    reference.replies[i] =
        (Reply){{window.items + 1, count, count}, {NEW(arena, Prediction, count), count, count}};
  }
  return reference;
}

Span *reference_spans(Arena *arena, const Reference *reference) {
  const Exam *exam = reference->exam;
  Span *spans = NEW(arena, Span, exam->passages.count);
  for (size_t i = 0; i < exam->passages.count; i++) {
    Tokens given = exam->passages.items[i].given, reply = reference->replies[i].tokens, all = {0};
    tokens_append(arena, &all, given.items, i < exam->prompt_count ? given.count : 1);
    tokens_append(arena, &all, reply.items, reply.count ? reply.count - 1 : 0);
    spans[i] = (Span){all.items, (uint32_t)all.count, (uint32_t)reply.count};
  }
  return spans;
}

// They lie at even steps through the first window, counted from its end.
uint16_t *reference_whole_row(const Reference *reference, size_t passage, uint32_t row) {
  if (passage != reference->exam->prompt_count) return NULL;
  uint32_t rows = (uint32_t)reference->replies[passage].tokens.count;
  uint32_t step = divide_up(rows, WHOLE_ROWS), from_end = rows - 1 - row;
  return from_end % step ? NULL
                         : reference->whole_rows + (size_t)(from_end / step) * reference->exam->vocabulary;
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
  const Exam *exam = reading->reference->exam;
  Reply *reply = &reading->reference->replies[exam->prompt_count + window];
  reading->finite &= logits_are_finite(logits, exam->vocabulary);
  reply->predictions.items[row] = prediction_make(logits, exam->vocabulary, reply->tokens.items[row]);
  uint16_t *kept = reference_whole_row(reading->reference, exam->prompt_count + window, row);
  if (kept) keep_whole_row(logits, exam->vocabulary, kept);
}

static void report_progress(void *user, uint64_t done, uint64_t total) {
  job_count(((Reading *)user)->job, "reading the text on the CPU", done, total, "tokens");
}

bool reference_compute(Job *job, const Interpreter *interpreter, const Exam *exam, Stops stops,
                       Reference *reference, Error *error) {
  *reference = reference_blank(&job->arena, exam, stops);
  if (!greedy_replies(job, interpreter, exam->passages.items, exam->prompt_count, exam->vocabulary, stops.ids,
                      reference->replies, error))
    return false;
  Reading reading = {job, reference, true};
  Observer observer = {predict, .progress = report_progress, .user = &reading};
  return interpreter_run(interpreter, reference_spans(&job->arena, reference) + exam->prompt_count,
                         exam->passages.count - exam->prompt_count, observer, error) &&
         (reading.finite || fail(error, "the model's logits on the CPU are NaN or infinite"));
}
