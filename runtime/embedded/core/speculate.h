// Speculative decoding: when to draft, and the rounds that check drafts. Such a round runs alone, once every
// earlier token has been delivered. docs/guide/speculation.md has the reasoning.
#pragma once

#include "runtime/embedded/core/lookup.h"
#include "runtime/embedded/core/token_bucket.h"

struct Run;

typedef struct {
  ingot_speculation mode; // the reply's; never AUTO
  bool never_backs_off, mask_takes_drafts;

  // The latest round.
  bool is_running;
  bool is_delivering; // its tokens are the last that were read
  bool is_masked;     // its drafts have masks
  uint32_t drafts;    // that it checks, once the host knows

  uint32_t *draft_bans;    // PACK_FIELD_DRAFT_BANNED; NULL until a mask takes drafts
  uint32_t drafter_cached; // positions that the drafter's state holds
  bool has_backed_off;     // and that is why the drafter lags
  double busy_since;       // when the device began the oldest run, or the draft before it

  Lookup lookup;
  Costs costs;
  TokenBucket lookup_bucket, drafter_bucket;
} Speculation;

// Checks a request, and changes nothing that a failure would have to undo.
ingot_status ingot_speculation_configure(ingot_session *session, const ingot_request *request,
                                         ingot_error *error);

// Call it once the prompt and the limit are set. It may take back cached tokens, for the drafter to read.
void ingot_speculation_begin(ingot_session *session);

// Whether the next prefill should serve the drafter too.
bool ingot_speculation_follows(const ingot_session *session);

// Whether the next round should be speculative, and so no plain one be started.
bool ingot_speculation_pays(const ingot_session *session);

// Starts that round, which takes up to two places in the queue; or takes back what the drafter must read
// first.
ingot_status ingot_speculation_start(ingot_session *session, ingot_error *error);

// Call it when a RUN_DRAFT has finished. It starts the check of the drafts, unless that is queued.
ingot_status ingot_speculation_continue(ingot_session *session, ingot_error *error);

// Call these for each run that finishes, each report that is read, and each token that is delivered.
void ingot_speculation_note_run(ingot_session *session, const struct Run *run);
ingot_status ingot_speculation_note_report(ingot_session *session, ingot_error *error);
void ingot_speculation_note_token(ingot_session *session);

// Whether the next token of a round with masks was drawn under the mask that has now been given for it.
bool ingot_speculation_guessed_mask(const ingot_session *session);
