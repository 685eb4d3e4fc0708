// A session: the tokens that its GPU state holds, and the runs that are under way.
#pragma once

#include "runtime/embedded/core/model.h"
#include "runtime/embedded/core/pacer.h"
#include "runtime/embedded/core/reply_text.h"
#include "runtime/embedded/core/sampler.h"
#include "runtime/embedded/core/speculate.h"

typedef enum {
  RUN_ABANDONED, // nobody wants its result
  RUN_FEED,
  RUN_ROUND,
  RUN_DRAFT,
} RunKind;

typedef struct Run {
  RunKind kind;
  uint32_t program;
  uint32_t rows, end; // a feed: its tokens, and the position after them
} Run;

typedef struct {
  uint32_t count, last_rows;
} Probes;

// A program is not used until the session has done `end` rounds.
typedef struct {
  uint64_t end;
  uint32_t length;
} Rest;

// The rings as they were at the end of the last prompt. The next often departs from the tokens a little
// before that, because its template rewrites the reply.
typedef struct {
  uint32_t cached, written; // as the session's were; `cached` shrinks when tokens before it are replaced
  bool is_due;              // to be restored before the next run
} Snapshot;

// The reply in progress. Rounds are started ahead of the tokens that have been seen.
typedef struct {
  bool active, wants_logits, wants_logprobs;
  bool is_primed;        // the GPU has the reply's settings
  bool is_blocking;      // its poll waits, so no other session of its batch can get on
  uint32_t reusable;     // of the prompt's tokens, those that may come from a cache
  uint32_t limit;        // tokens that it may have
  uint32_t pick_rows;    // live rows of the prefill that the next round samples from; 0 if it decodes
  uint32_t round;        // number of the oldest round whose report has not been read
  uint32_t rounds_ahead; // started, and not yet read
  bool is_faulted;       // the GPU's fault field is set
  uint32_t *unseen;      // tokens of the last report that have not been delivered
  uint32_t unseen_next, unseen_count;
  uint32_t *stop_tokens;
  size_t stop_token_count, stop_token_capacity;
  ingot_mask_function *mask;
  void *mask_user;
  bool is_mask_due;     // `mask` has not been asked about the next token
  uint32_t next_scored; // the prompt's next token whose logprob is due, or else the prompt's length
  uint32_t scored_from, scored_to; // the positions whose logits the last score left
  uint32_t top_logprob_count;
  ingot_logprob top_logprobs[INGOT_MAX_TOP_LOGPROBS];
  ingot_finish_reason finish_reason;
  ReplyText text;
  ingot_event event;
} Reply;

// The start of a prompt that may come from a cache.
typedef struct {
  const uint32_t *tokens;
  uint32_t reusable;
  uint64_t scope;
} Prefix;

typedef ingot_status SlotChooser(ingot_session *session, const Prefix *prefix, uint32_t count,
                                 ingot_error *error);

// Comes before each chunk of a prompt, and may first take more of it from another session. It lowers `end`
// to where the chunk should stop, or to 0 if the session should wait.
typedef ingot_status ChunkPlanner(ingot_session *session, uint32_t *end, ingot_error *error);

struct ingot_session {
  ingot_session_info info;
  const ingot_model *model;
  const ingot_pack *pack;
  const Variant *variant;
  ingot_batch *batch;       // or NULL
  SlotChooser *choose_slot; // the batch's
  ChunkPlanner *plan_chunk; // likewise

  // From here up to `reply` is the session's slot, which it may swap for another of its batch.
  Runner *runner;
  uint32_t pool_index, prompt_count; // the second of the slot's last prompt
  uint64_t last_use;
  bool shares_steps; // with others that are decoding

  // The state holds, or will when the queue is done, the first `cached` of these; the rest are still to come.
  uint32_t *tokens;
  uint32_t cached, token_count;
  uint32_t written;     // the furthest that the state may have reached since it last began at position 0
  uint64_t cache_scope; // of the request that the tokens came from
  bool needs_zeroing;   // the buffers' contents cannot be built on

  Snapshot snapshot;

  Run queue[RUNNER_QUEUE_LIMIT]; // oldest first
  uint32_t queued;
  Rest *rests;     // for each program
  uint64_t rounds; // that have succeeded
  uint32_t stalls;
  ingot_status device_failure; // once the device has failed, every call does

  Pacer pacer;
  Probes *probes; // for each program, since the tokens were set or it last took a whole chunk

  Sampler sampler;
  Speculation speculation;

  Reply reply;
  size_t embedded; // texts in the last pass of an embedding model
  atomic_bool cancelled;
};

// Makes a session that has no runner and no timings yet.
ingot_status ingot_session_begin(const ingot_model *model, const ingot_session_options *options,
                                 ingot_session **session, ingot_error *error);

// Forgets the tokens that were drawn past those delivered, and leaves the runs under way to finish unread.
void ingot_session_abandon_runs(ingot_session *session);

// Ends the reply, if there is one, and leaves its runs to finish unread.
void ingot_session_end_reply(ingot_session *session);

// The first also checks that the session can generate.
ingot_status ingot_session_check_tokens(const ingot_session *session, const uint32_t *tokens, size_t count,
                                        ingot_error *error);
ingot_status ingot_session_check_ids(const ingot_session *session, const uint32_t *tokens, size_t count,
                                     ingot_error *error);

// Goes back to `position`. If a ring no longer holds what the next token would need there, it goes as near as
// the snapshot allows, or else to the start.
void ingot_session_rewind(ingot_session *session, uint32_t position);

// Makes these the tokens to come, keeping at most `reusable` of those that are cached in this scope.
void ingot_session_set_tokens(ingot_session *session, const uint32_t *tokens, uint32_t count,
                              uint32_t reusable, uint64_t scope);

// The first program of the role that holds `rows` at `position`, or else the one that holds the most.
ingot_status ingot_session_find_program(const ingot_session *session, PackRole role, uint32_t rows,
                                        uint32_t position, uint32_t *program, ingot_error *error);

void ingot_session_write(ingot_session *session, PackFieldId field, uint32_t value);

void ingot_session_zero_buffers(ingot_session *session);

// Restores the snapshot if a rewind went back to it. That comes before anything else uses the state.
void ingot_session_settle_rings(ingot_session *session);

// Makes the `rows` tokens that follow the cached ones the next program's input. It comes before other writes.
void ingot_session_write_input(ingot_session *session, uint32_t rows);
void ingot_session_write_step(ingot_session *session, uint32_t position, const uint32_t *tokens,
                              uint32_t rows);

// Sends what the reply's next round needs. Its input is the `rows` tokens after the cached ones; with 0, it
// is what the last program left, where that can be relied on.
void ingot_session_prime(ingot_session *session, uint32_t rows);

// Starts a prefill or a score of as many tokens before `end` as one program holds and the device affords,
// and says how many. That is 0 if it started a probe instead, which only times the program's kernels. Wait
// while the pacer is timing before a prefill.
ingot_status ingot_session_feed(ingot_session *session, PackRole role, uint32_t end, bool fetch_logits,
                                uint32_t *rows, ingot_error *error);

// Starts a run with all of its program's rows, after the session's tokens; or one that `job` describes.
ingot_status ingot_session_run(ingot_session *session, Run run, uint32_t logit_rows, ingot_error *error);
ingot_status ingot_session_run_job(ingot_session *session, Run run, Job job, uint32_t logit_rows,
                                   ingot_error *error);

// Takes the oldest run off the queue into `run`, if it has finished.
ingot_status ingot_session_collect(ingot_session *session, bool wait, bool *finished, Run *run,
                                   ingot_error *error);

// Waits until at most so many runs are queued.
ingot_status ingot_session_drain(ingot_session *session, uint32_t most, ingot_error *error);

void ingot_session_make_up_tokens(ingot_session *session, uint32_t first, uint32_t end);

// Runs a job on made-up tokens, and waits for it. The session forgets its own.
ingot_status ingot_session_rehearse(ingot_session *session, Job job, ingot_error *error);

// The same for an embedding model's program, which it profiles on as many texts of that length as fit.
ingot_status ingot_session_rehearse_pass(ingot_session *session, uint32_t program, uint32_t length,
                                         double *profile, ingot_error *error);

// Whether a run that reported this status is worth repeating. After a stall, steps no longer overlap. After a
// time-out, the program is set aside, for longer each time.
bool ingot_session_recovers(ingot_session *session, uint32_t program, uint32_t status);

// For a score that has just finished. If it stalled, its tokens are no longer cached, and are due again.
ingot_status ingot_session_check_score(ingot_session *session, const Run *run, ingot_error *error);

// If the first choice of a decode program has another behind it, drops it if it is the slower. The two are
// timed once for the model.
ingot_status ingot_session_race_decoders(ingot_session *session, ingot_model *model, ingot_error *error);

// For what only the device's own timestamps can serve.
ingot_status ingot_session_need_timestamps(const ingot_session *session, ingot_error *error);

static inline bool is_on_cpu(const ingot_session *session) {
  return session->model->info.device->type == INGOT_DEVICE_CPU;
}

static inline bool fetches_logits(const Reply *reply) { return reply->wants_logits || reply->wants_logprobs; }

static inline const uint32_t *reply_tokens(const ingot_session *session) {
  return session->tokens + session->reply.event.prompt_count;
}

static inline bool has_run_ahead(const Reply *reply) {
  return reply->rounds_ahead || reply->unseen_next < reply->unseen_count;
}

static inline uint32_t report_slot_size(const Variant *variant) {
  return variant->fields[PACK_FIELD_REPORT].size / variant->report_slots;
}

static inline uint32_t report_capacity(const Variant *variant) {
  return (uint32_t)((report_slot_size(variant) - sizeof(PackRound)) / sizeof(uint32_t));
}
