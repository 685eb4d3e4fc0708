#include "runtime/embedded/core/pacer.h"

// Windows and Linux reset a GPU after 2 seconds.
#define SLICE_SECONDS 0.2
#define DISPATCH_SECONDS 0.5
#define PROBE_SECONDS 0.75 // more, since an estimate from fewer rows is often too long

bool ingot_pacer_affords(const Pacer *pacer, const Workload *work, bool is_probe) {
  double seconds = is_probe ? PROBE_SECONDS : DISPATCH_SECONDS;
  if (pacer->budget > 0) return ingot_dispatches_fit(&pacer->timings, work, smaller(pacer->budget, seconds));
  return !pacer->has_watchdog || ingot_dispatches_fit(&pacer->timings, work, seconds);
}

bool ingot_pacer_is_timing(const Pacer *pacer) {
  for (const Job *job = pacer->jobs; job < pacer->jobs + pacer->job_count; job++)
    if (job->next < job->end) return true;
  return pacer->part_count;
}

static bool is_timed(const Pacer *pacer, const Job *job, uint32_t step) {
  return ingot_timing_of(&pacer->timings, &job->work, step)->size > 0;
}

static bool can_go_whole(const Pacer *pacer, const Job *job) {
  if (pacer->budget > 0 || job->is_sliced) return false;
  float seconds = 0;
  for (uint32_t step = 0; pacer->has_watchdog && step < job->end; step++) {
    if (!is_timed(pacer, job, step)) return false;
    seconds += ingot_step_seconds(&pacer->timings, &job->work, step);
  }
  return seconds <= SLICE_SECONDS;
}

// Adds the job's steps to the slice for as long as they fit. An empty slice takes any step.
static void take_steps(Pacer *pacer, Job *job, uint32_t *count, double *seconds_left) {
  for (; job->next < job->end && *count < RUNNER_SLICE_LIMIT; job->next++) {
    float seconds = ingot_step_seconds(&pacer->timings, &job->work, job->next);
    // A frame has no room for a wrong guess.
    bool fits = seconds <= *seconds_left && (pacer->budget == 0 || is_timed(pacer, job, job->next));
    if (!fits && *count) return;
    *seconds_left = fits ? *seconds_left - seconds : 0;
    pacer->expected[(*count)++] = seconds;
  }
}

// Only under a budget does it go on into the next run, since that delays the result of this one.
static ingot_status submit_slice(Pacer *pacer, uint32_t run, ingot_error *error) {
  double seconds_left = pacer->budget > 0 ? pacer->budget : SLICE_SECONDS;
  for (uint32_t count = 0; run < pacer->job_count; run++) {
    Job *job = &pacer->jobs[run];
    uint32_t first = job->next;
    take_steps(pacer, job, &count, &seconds_left);
    if (job->next == first) break;
    job->is_sliced = true;
    pacer->parts[pacer->part_count++] = (Part){run, first, job->next, job->next == job->end};
    if (job->next < job->end || pacer->budget == 0) break;
  }
  pacer->submitted_at = ingot_seconds();
  return ingot_runner_submit_slice(pacer->runner, pacer->parts, pacer->part_count, error);
}

static ingot_status submit(Pacer *pacer, ingot_error *error) {
  bool is_idle = !pacer->part_count; // a slice waits for this, so that the clock times it alone
  for (uint32_t run = 0; run < pacer->job_count; run++) {
    Job *job = &pacer->jobs[run];
    if (job->next < job->end) {
      if (!can_go_whole(pacer, job)) return is_idle ? submit_slice(pacer, run, error) : INGOT_OK;
      job->next = job->end;
      TRY(ingot_runner_submit(pacer->runner, run, error));
    }
    is_idle &= job->is_sliced;
  }
  return INGOT_OK;
}

// Without timestamps that tell the dispatches apart, each gets its expected share of the time on the clock.
// Under a budget, that clock would time the app's frame.
static const float *choose_times(Pacer *pacer, const float *stamped) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < pacer->part_count; i++) count += pacer->parts[i].end - pacer->parts[i].first;
  float expected = 0;
  for (uint32_t i = 0; i < count; i++) {
    expected += pacer->expected[i];
    if (stamped && stamped[i] == 0 && pacer->budget == 0) stamped = NULL;
  }
  if (stamped) return stamped;
  float scale = (float)(ingot_seconds() - pacer->submitted_at) / expected;
  for (uint32_t i = 0; i < count; i++) pacer->expected[i] *= scale;
  return pacer->expected;
}

// Each kernel keeps the longest of its dispatches in the part. Returns the times that follow the part's.
static const float *learn(Pacer *pacer, const Part *part, const float *seconds) {
  const Timings *timings = &pacer->timings;
  const Workload *work = &pacer->jobs[part->run].work;
  for (uint32_t step = part->first; step < part->end; step++)
    ingot_timing_of(timings, work, step)->seconds = 0;
  for (uint32_t step = part->first; step < part->end; step++, seconds++) {
    Timing *timing = ingot_timing_of(timings, work, step);
    if (*seconds >= timing->seconds) *timing = (Timing){ingot_step_size(timings, work, step), *seconds};
  }
  return seconds;
}

static ingot_status finish_slice(Pacer *pacer, bool wait, ingot_error *error) {
  bool finished = false;
  const float *stamped;
  if (pacer->part_count) TRY(ingot_runner_collect_slice(pacer->runner, wait, &finished, &stamped, error));
  if (!finished) return INGOT_OK;
  const Part *first = pacer->parts;
  double *profile = pacer->jobs[first->run].profile;
  for (uint32_t step = first->first; profile && step < first->end; step++)
    profile[step] = stamped[step - first->first];
  const float *seconds = choose_times(pacer, stamped);
  for (uint32_t i = 0; i < pacer->part_count; i++) seconds = learn(pacer, &pacer->parts[i], seconds);
  pacer->part_count = 0;
  return INGOT_OK;
}

ingot_status ingot_pacer_step(Pacer *pacer, ingot_error *error) {
  TRY(finish_slice(pacer, false, error));
  return submit(pacer, error);
}

ingot_status ingot_pacer_enqueue(Pacer *pacer, Job job, size_t logits_size, ingot_error *error) {
  if (job.end == 0) job.end = pacer->timings.variant->programs[job.work.program].step_count;
  TRY(ingot_runner_enqueue(pacer->runner, job.work.program, logits_size, error));
  pacer->jobs[pacer->job_count++] = job;
  return pacer->budget > 0 ? INGOT_OK : submit(pacer, error);
}

static bool is_oldest_in_slice(const Pacer *pacer) { return pacer->part_count && pacer->parts[0].run == 0; }

ingot_status ingot_pacer_collect(Pacer *pacer, bool wait, bool *finished, ingot_error *error) {
  const Job *oldest = pacer->jobs;
  *finished = false;
  if (is_oldest_in_slice(pacer)) TRY(finish_slice(pacer, wait, error));
  if (is_oldest_in_slice(pacer)) return INGOT_OK;
  if (oldest->next < oldest->end) return wait || pacer->budget == 0 ? submit(pacer, error) : INGOT_OK;
  TRY(ingot_runner_collect(pacer->runner, wait, finished, error));
  if (!*finished) return INGOT_OK;
  memmove(pacer->jobs, pacer->jobs + 1, --pacer->job_count * sizeof *pacer->jobs);
  for (uint32_t i = 0; i < pacer->part_count; i++) pacer->parts[i].run--;
  return pacer->budget > 0 ? INGOT_OK : submit(pacer, error);
}
