// Decisions as JSON, for both `ingot decide` and the server. docs/guide/structured-output.md has the format.
#pragma once

#include "ingot_decide.h"

#include <jansson.h>

// Answers a request, and returns a response that the caller releases. `defaults` has the temperature and the
// progress callback.
ingot_status answer_questions(ingot_session *session, json_t *request, ingot_question defaults,
                              json_t **response, ingot_error *error);

// Checks a request as answer_questions does, with no model.
ingot_status check_questions(json_t *request, ingot_error *error);

// The options of a question that has been checked, as an array that the caller releases.
json_t *question_options(const json_t *question);
