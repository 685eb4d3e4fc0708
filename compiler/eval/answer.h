// Whether a reply gives the expected answer.
#pragma once

#include "compiler/base/arena.h"
#include "compiler/base/error.h"

typedef enum {
  MATCH_EXACT,
  MATCH_REGEX,
  MATCH_NUMBER, // the last one
  MATCH_GSM8K,  // the last after ####, or else in \boxed{, or else anywhere
} Match;

#define MATCH_NAMES "exact, regex, number or gsm8k"

bool match_find(const char *name, Match *match);

typedef struct {
  Match match;
  const char *text;
} Answer;

// Fails on a number that is none, and on a pattern that is malformed.
bool answer_check(Answer answer, Error *error);

// Reasoning, which is all up to </think>, does not count. Fails if a pattern takes too long to decide.
bool answer_matches(Answer answer, const char *reply, bool *matches, Error *error);
