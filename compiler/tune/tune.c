#include "compiler/tune/tune.h"

#include "compiler/compile.h"

#include <math.h>
#include <string.h>

#define LEAST_GAIN 0.005

typedef struct {
  const Recipe *recipe;
  const TuneOptions *options;
  Arena *arena;
  Proxy layers, head;
  Batch probe; // stays loaded, because a driver is slow to start again once its last user has gone
  uint64_t device_bytes, session_bytes;
  Target best;
} Tuner;

static Batch new_batch(const Tuner *tuner, const Proxy *proxy) {
  return (Batch){proxy, tuner->options->device};
}

static bool compute_expected(const Tuner *tuner, Proxy *proxy, Error *error) {
  Batch batch = new_batch(tuner, proxy);
  PUSH(tuner->arena, batch.candidates, (Candidate){*target_find("portable")});
  proxy->expected = NEW(tuner->arena, float, benchmark_logit_count(proxy));
  const Candidate *portable = batch_open(&batch, error) ? batch_load_first(&batch, error) : NULL;
  bool computed = portable && benchmark_logits(portable->session, proxy, proxy->expected, error);
  batch_close(&batch);
  return computed || fail_within(error, "cannot compute the logits to check candidates against");
}

static const Proxy *proxy_for(Tuner *tuner, const Workload *workload, Error *error) {
  Proxy *proxy = workload->whole_vocabulary ? &tuner->head : &tuner->layers;
  if (!proxy->weights &&
      !proxy_make(tuner->recipe, workload->whole_vocabulary, available_cores(), proxy, error))
    return NULL;
  return proxy->expected || compute_expected(tuner, proxy, error) ? proxy : NULL;
}

static bool choose_base(Tuner *tuner, TuneResult *result, Error *error) {
  const Recipe *recipe = tuner->recipe;
  Targets targets = {0};
  if (!targets_select(tuner->arena, recipe->targets.items, recipe->targets.count, &targets, error) ||
      !proxy_make(recipe, false, available_cores(), &tuner->layers, error))
    return false;
  Batch *probe = &tuner->probe;
  *probe = new_batch(tuner, &tuner->layers);
  for (size_t i = 0; i < targets.count; i++)
    if (recipe->int8_prefill || !targets.items[i].int8 || !targets.items[i].optional)
      PUSH(tuner->arena, probe->candidates, (Candidate){targets.items[i]});
  const Candidate *base = batch_open(probe, error) ? batch_load_first(probe, error) : NULL;
  if (!base) return false;
  const ingot_model_info *model = ingot_model_describe(base->model);
  tuner->device_bytes = model->device->memory_bytes;
  tuner->session_bytes = ingot_session_cost(base->model, NULL);
  result->device = arena_format(tuner->arena, "%s", model->device->name);
  result->base = tuner->best = base->target;
  job_note(recipe->job,
           arena_format(tuner->arena, "tuning %s on %s, with %u of the model's %u layers", base->target.name,
                        result->device, tuner->layers.recipe.model.layers, recipe->model.layers));
  return true;
}

static bool wants_key(const TuneOptions *options, const char *key) {
  for (size_t i = 0; i < options->keys.count; i++)
    if (!strcmp(options->keys.items[i], key)) return true;
  return !options->keys.count;
}

// The sweep without the keys that were not asked for.
static Sweep narrow(const Sweep *sweep, const TuneOptions *options) {
  Sweep narrowed = {sweep->workload, .applies = sweep->applies};
  for (size_t i = 0, kept = 0; i < MOST_AXES && sweep->axes[i].key; i++)
    if (wants_key(options, sweep->axes[i].key)) narrowed.axes[kept++] = sweep->axes[i];
  return narrowed;
}

static size_t count_combinations(const Sweep *sweep) {
  size_t count = 1;
  for (size_t i = 0; i < MOST_AXES && sweep->axes[i].key; i++) count *= sweep->axes[i].count;
  return count;
}

static Target with_combination(Target target, const Sweep *sweep, size_t index) {
  for (const Axis *axis = sweep->axes; axis < sweep->axes + MOST_AXES && axis->key; axis++) {
    target_set(&target, target_key_find(axis->key), axis->values[index % axis->count]);
    index /= axis->count;
  }
  return target;
}

// The sweep's keys or, given a target, its values for them.
static const char *describe(Arena *arena, const Sweep *sweep, const Target *target) {
  const char *text = NULL;
  for (const Axis *axis = sweep->axes; axis < sweep->axes + MOST_AXES && axis->key; axis++) {
    const char *part =
        target ? arena_format(arena, "%u", target_get(target, target_key_find(axis->key))) : axis->key;
    text = text ? arena_format(arena, "%s,%s", text, part) : part;
  }
  return text;
}

static void enter(const Tuner *tuner, Batch *batch, const Workload *workload, Target target,
                  const char *label) {
  target.name = label;
  if (!workload->resident) target.resident_groups = 0;
  bool needs_resident = target.resident_groups && batch->candidates.count && workload != &OVERALL_WORKLOAD;
  PUSH(tuner->arena, batch->candidates, (Candidate){target, label, needs_resident});
}

// The first candidate stays unless another beats it by more than the noise in both.
static const Candidate *pick_winner(const Batch *batch) {
  const Candidate *first = batch->candidates.items, *winner = first->dropped ? NULL : first;
  for (const Candidate *other = first + 1; other < first + batch->candidates.count; other++) {
    if (!candidate_runs(other)) continue;
    double margin = fmax(hypot(first->noise, other->noise), LEAST_GAIN);
    if (!first->dropped && other->score > first->score * (1 - margin)) continue;
    if (!winner || other->score < winner->score) winner = other;
  }
  return winner;
}

// Each candidate has its own copy of the weights on the device.
static size_t batch_capacity(const Tuner *tuner, const Proxy *proxy) {
  uint64_t fitting = tuner->device_bytes / 3 / (proxy->model.weights_size + tuner->session_bytes);
  return fitting < 2 ? 2 : (size_t)fitting;
}

static bool run_batch(Tuner *tuner, const Sweep *sweep, Batch *batch, Error *error) {
  if (!batch_run(batch, sweep->workload, error)) return false;
  const Candidate *winner = pick_winner(batch);
  const char *title = describe(tuner->arena, sweep, NULL);
  tuner->options->report(tuner->options->user, title, batch, winner);
  if (!winner) return fail(error, "no value of %s works: %s", title, batch->candidates.items->reason.message);
  for (const Axis *axis = sweep->axes; axis < sweep->axes + MOST_AXES && axis->key; axis++) {
    const TargetKey *key = target_key_find(axis->key);
    target_set(&tuner->best, key, target_get(&winner->target, key));
  }
  return true;
}

static bool run_sweep(Tuner *tuner, const Sweep *sweep, Error *error) {
  const Proxy *proxy = proxy_for(tuner, sweep->workload, error);
  if (!proxy) return false;
  size_t count = count_combinations(sweep);
  for (size_t next = 0; next < count;) {
    Batch batch = new_batch(tuner, proxy);
    const char *present = describe(tuner->arena, sweep, &tuner->best);
    enter(tuner, &batch, sweep->workload, tuner->best, present);
    while (next < count && batch.candidates.count < batch_capacity(tuner, proxy)) {
      Target target = with_combination(tuner->best, sweep, next++);
      const char *label = describe(tuner->arena, sweep, &target);
      if (strcmp(label, present) != 0) enter(tuner, &batch, sweep->workload, target, label);
    }
    if (batch.candidates.count > 1 && !run_batch(tuner, sweep, &batch, error)) return false;
  }
  return true;
}

static bool run_sweeps(Tuner *tuner, Error *error) {
  size_t count = 0;
  const Sweep *sweeps = sweep_table(&count);
  for (size_t i = 0; i < count; i++) {
    Sweep sweep = narrow(&sweeps[i], tuner->options);
    if (!sweep.axes[0].key) continue;
    if (!sweep.applies || sweep.applies(&tuner->best)) {
      if (!run_sweep(tuner, &sweep, error)) return false;
    } else if (tuner->options->keys.count) {
      job_note(tuner->recipe->job, arena_format(tuner->arena, "%s does not apply to %s",
                                                describe(tuner->arena, &sweep, NULL), tuner->best.name));
    }
  }
  return true;
}

// Checks the keys together, as they will be used.
static bool compare_with_base(Tuner *tuner, const Target *base, Error *error) {
  const Proxy *proxy = proxy_for(tuner, &OVERALL_WORKLOAD, error);
  if (!proxy) return false;
  Batch batch = new_batch(tuner, proxy);
  enter(tuner, &batch, &OVERALL_WORKLOAD, *base, "base");
  enter(tuner, &batch, &OVERALL_WORKLOAD, tuner->best, "tuned");
  if (!batch_run(&batch, &OVERALL_WORKLOAD, error)) return false;
  const Candidate *tuned = &batch.candidates.items[1];
  if (tuned->twin) tuned = tuned->twin;
  // Each key can win by itself, through noise or at the others' cost, and the whole still lose.
  const Candidate *first = batch.candidates.items;
  bool base_wins = !tuned->dropped && !first->dropped && first->score < tuned->score;
  if (base_wins) {
    const char *name = tuner->best.name;
    tuner->best = *base;
    tuner->best.name = name;
  }
  tuner->options->report(tuner->options->user, "overall", &batch,
                         tuned->dropped ? NULL
                         : base_wins    ? first
                                        : tuned);
  return !tuned->dropped || fail(error, "the tuned target does not work: %s", tuned->reason.message);
}

bool tune(const Recipe *recipe, const TuneOptions *options, TuneResult *result, Error *error) {
  Tuner tuner = {recipe, options, &recipe->job->arena};
  bool tuned = choose_base(&tuner, result, error) && run_sweeps(&tuner, error) &&
               compare_with_base(&tuner, &result->base, error);
  batch_close(&tuner.probe);
  result->tuned = tuner.best;
  return tuned;
}
