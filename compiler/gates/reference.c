#include "compiler/gates/reference.h"

#include "compiler/base/numbers.h"

#include <math.h>

// The same model, with its sums in another order, stays well within this in any log probability.
static const double SAME_MODEL_TOLERANCE = 0.005;

Reference reference_blank(Arena *arena, const TestSet *set, Stops stops) {
  Reference reference = {set, stops, .replies = NEW(arena, Reply, set->samples.count), set->short_count};
  for (size_t i = set->prompt_count; i < set->samples.count; i++) {
    const Sample *sample = &set->samples.items[i];
    uint32_t *scored = sample->given.items + sample->given.count - sample->scored;
    reference.replies[i] = (Reply){{scored, sample->scored, sample->scored},
                                   .rows = NEW(arena, const uint16_t *, sample->scored)};
  }
  return reference;
}

Span *reference_spans(Arena *arena, const Reference *reference) {
  const TestSet *set = reference->set;
  Span *spans = NEW(arena, Span, set->samples.count);
  for (size_t i = 0; i < set->samples.count; i++) {
    Tokens all = {0}, given = set->samples.items[i].given, reply = reference->replies[i].tokens;
    tokens_append(arena, &all, given.items, given.count);
    if (i < set->prompt_count) tokens_append(arena, &all, reply.items, reply.count);
    spans[i] = (Span){all.items, (uint32_t)all.count - 1, (uint32_t)reply.count};
  }
  return spans;
}

// They lie at even steps, counted from the window's end.
uint32_t reference_spot_check(const Reference *reference, size_t sample, uint32_t row) {
  if (sample != reference->set->prompt_count) return SPOT_CHECKS;
  uint32_t rows = (uint32_t)reference->replies[sample].tokens.count;
  uint32_t step = divide_up(rows, SPOT_CHECKS), from_end = rows - 1 - row;
  return from_end % step ? SPOT_CHECKS : from_end / step;
}

// One use of an interpreter.
typedef struct Reading {
  Job *job;
  const Interpreter *interpreter;
  const Reference *reference;
  const char *label;
  void (*take)(struct Reading *reading, size_t sample, uint32_t row, const float *logits);
  const Span *spans;
  Arena *scratch;
  size_t first;
  bool finite;
  double distance;
} Reading;

static void take_if_finite(void *user, size_t span, uint32_t row, const float *logits) {
  Reading *reading = user;
  reading->finite &= logits_are_finite(logits, reading->reference->set->vocabulary);
  if (reading->finite) reading->take(reading, reading->first + span, row, logits);
}

static void report_progress(void *user, uint64_t done, uint64_t total) {
  const Reading *reading = user;
  job_count(reading->job, reading->label, done, total, "tokens");
}

static bool read_samples(Reading *reading, size_t first, size_t end, Error *error) {
  if (!reading->spans) reading->spans = reference_spans(&reading->job->arena, reading->reference);
  reading->first = first;
  reading->finite = true;
  Observer observer = {take_if_finite, .progress = report_progress, .user = reading};
  return interpreter_run(reading->interpreter, reading->spans + first, end - first, observer, error) &&
         (reading->finite || fail(error, "the model's logits on the CPU are NaN or infinite"));
}

static void take_prediction(Reading *reading, size_t sample, uint32_t row, const float *logits) {
  uint32_t vocabulary = reading->reference->set->vocabulary;
  Reply *reply = &reading->reference->replies[sample];
  if (!row) reply->predictions.items = NEW(reading->scratch, Prediction, reply->tokens.count);
  reply->predictions.items[row] = prediction_make(logits, vocabulary, reply->tokens.items[row]);
  uint16_t *packed = NEW(reading->scratch, uint16_t, vocabulary);
  logits_pack(logits, vocabulary, packed);
  reply->rows[row] = packed;
}

static bool compute_batch(Reference *reference, Arena *scratch, size_t first, size_t end, Error *error) {
  Reading *reading = reference->reader;
  reading->scratch = scratch;
  return read_samples(reading, first, end, error);
}

bool reference_compute(Job *job, const Interpreter *interpreter, Reference *reference, Error *error) {
  const TestSet *set = reference->set;
  Reading *reading = reference->reader = NEW(&job->arena, Reading, 1);
  *reading = (Reading){job, interpreter, reference, "reading the text on the CPU", take_prediction};
  reference->read_batch = compute_batch;
  reference->answered = set->samples.count;
  return greedy_replies(job, interpreter, set->samples.items, set->prompt_count, set->vocabulary,
                        reference->stops.ids, reference->replies, error);
}

static void take_sketch(Reading *reading, size_t sample, uint32_t row, const float *logits) {
  const Reference *reference = reading->reference;
  reference->simulated.sketches[sample][row] = sketch_make(logits, reference->set->vocabulary);
}

bool reference_simulate(Job *job, Reference *reference, size_t first, size_t end, Error *error) {
  const Simulated *simulated = &reference->simulated;
  if (!simulated->sketches || simulated->sketches[first]) return true;
  for (size_t i = first; i < end; i++)
    simulated->sketches[i] = NEW(&job->arena, Sketch, reference->replies[i].tokens.count);
  Reading reading = {job, simulated->interpreter, reference, "simulating the pack on the CPU", take_sketch};
  return read_samples(&reading, first, end, error);
}

static void take_distance(Reading *reading, size_t sample, uint32_t row, const float *logits) {
  const Reference *reference = reading->reference;
  const Prediction *expected = &reference->replies[sample].predictions.items[row];
  reading->distance =
      fmax(reading->distance, prediction_distance(expected, logits, reference->set->vocabulary));
}

bool reference_is_of(Job *job, const Interpreter *interpreter, const Reference *reference, bool *same,
                     Error *error) {
  Reading reading = {job, interpreter, reference, "checking the reference on the CPU", take_distance};
  bool read = read_samples(&reading, 0, reference->set->prompt_count, error);
  *same = reading.distance <= SAME_MODEL_TOLERANCE;
  return read;
}
