#include "runtime/embedded/chat/reply/steering.h"

#include "runtime/embedded/core/support.h"

static void ban(ingot_mask *mask, const uint32_t *tokens, size_t count) {
  for (size_t i = 0; i < count; i++) mask->allowed[tokens[i] / 32] &= ~(1U << tokens[i] % 32);
}

// A constrained reply may not end before its answer, which can be a call within the reasoning.
static void ban_stop_tokens(const Steering *steering, ingot_mask *mask) {
  if (steering->parser->holds_call) return;
  const ingot_pack_info *pack = ingot_pack_describe(steering->pack);
  const ingot_request *request = &steering->parser->settings->sampling;
  memset(mask->allowed, 0xFF, (pack->vocabulary_size + 31) / 32 * sizeof *mask->allowed);
  ban(mask, pack->stop_tokens, pack->stop_token_count);
  ban(mask, request->stop_tokens, request->stop_token_count);
  mask->applies = true;
}

static void force_next(Steering *steering, ingot_mask *mask) {
  size_t size;
  uint32_t token = first_token_of(steering->pack, steering->forced, &size);
  mask->allowed[token / 32] = (uint32_t)(size > 0) << token % 32;
  mask->applies = true;
  steering->forced += size;
}

// The part of reasoning_close that the model has not written yet. The parser holds back what it has.
static const char *rest_of_close(const Parser *parser) {
  const char *close = parser->settings->syntax.reasoning_close, *tag = close + strspn(close, BLANKS);
  if (parser->place != IN_REASONING)
    return parser->text.size == parser->answer_at ? tag + strlen(parser->settings->syntax.close_tag) : "";
  uint32_t written = parser->text.size - skip_over(parser, parser->at, "\n");
  return written || (parser->reasoning.size && parser->at < parser->text.size) ? tag + written : close;
}

// A call that no token announces is joined at its arguments, if what there is of them fits.
static ingot_status join_call(Steering *steering, ingot_error *error) {
  const Parser *parser = steering->parser;
  if (steering->calls_seen == parser->call_count) return INGOT_OK;
  steering->calls_seen = parser->call_count;
  const Call *call = latest_call(parser);
  if (call->info.is_complete) return INGOT_OK;
  Grammar *grammar = steering->answer->grammar;
  TRY(grammar_start(grammar, steering->answer->arguments[call->tool - parser->settings->tools], error));
  steering->is_matching = grammar_accept_text(grammar, parser->text.bytes + parser->arguments_at,
                                              parser->text.size - parser->arguments_at);
  return INGOT_OK;
}

static ingot_status start_matching(Steering *steering, const ingot_mask *mask, ingot_error *error) {
  const AnswerGrammar *answer = steering->answer;
  if (is_constrained(steering->parser->settings)) {
    steering->is_matching = true;
    return grammar_start(answer->grammar,
                         steering->parser->place == AT_START ? answer->opening : answer->answer, error);
  }
  if (!mask->count || mask->tokens[mask->count - 1] != answer->call_token) return join_call(steering, error);
  steering->is_matching = true;
  TRY(grammar_start(answer->grammar, answer->calls, error));
  return grammar_accept(answer->grammar, answer->call_token, error);
}

static ingot_status steer_answer(Steering *steering, ingot_mask *mask, ingot_error *error) {
  Grammar *grammar = steering->answer->grammar;
  if (!grammar) return INGOT_OK;
  TRY(steering->is_matching ? grammar_accept(grammar, mask->tokens[mask->count - 1], error)
                            : start_matching(steering, mask, error));
  if (!steering->is_matching) return INGOT_OK;
  if (!ingot_pack_describe(steering->pack)->stop_token_count && !grammar_can_continue(grammar)) {
    steering->has_stopped = true;
    ingot_session_cancel(steering->session);
    return INGOT_OK;
  }
  mask->applies = true;
  return grammar_mask(grammar, mask->allowed, error);
}

// Drafts seldom cross from one part of a reply to the next, so the guess is that they do not.
static ingot_status guess_after_drafts(const Steering *steering, ingot_mask *mask, ingot_error *error) {
  if (steering->parser->place == IN_REASONING && is_constrained(steering->parser->settings))
    ban_stop_tokens(steering, mask);
  if (!steering->is_matching) return INGOT_OK;
  mask->applies = true;
  const uint32_t *drafts = mask->tokens + mask->count - mask->draft_count;
  return grammar_mask_after(steering->answer->grammar, drafts, mask->draft_count, mask->allowed, error);
}

static ingot_status steer_next(Steering *steering, ingot_mask *mask, ingot_error *error) {
  const Parser *parser = steering->parser;
  const Settings *settings = parser->settings;
  bool is_reasoning = parser->place == IN_REASONING;
  if (is_reasoning) steering->is_matching = false;
  // A model expects line breaks after the tag, which a grammar would deny it.
  bool is_due = is_reasoning ? steering->reasoning_tokens++ == settings->thinking_budget
                             : parser->answer_at && is_constrained(settings);
  if (is_due && !steering->forced) steering->forced = rest_of_close(parser);

  if (steering->forced && *steering->forced)
    force_next(steering, mask);
  else if (!is_reasoning)
    return steer_answer(steering, mask, error);
  else if (is_constrained(settings))
    ban_stop_tokens(steering, mask);
  return INGOT_OK;
}

ingot_status steer(void *user, ingot_mask *mask, ingot_error *error) {
  Steering *steering = user;
  TRY(mask->draft_count ? guess_after_drafts(steering, mask, error) : steer_next(steering, mask, error));
  if (!mask->applies && mask->count < steering->parser->settings->min_tokens) ban_stop_tokens(steering, mask);
  return INGOT_OK;
}
