// Saved replies: a JSONL file that grows by a line for each question, so that a run can go on where it ended.
#pragma once

#include "compiler/eval/task.h"

#include <stdio.h>

typedef struct {
  const char *text;
  uint32_t tokens;
  bool cut_off, correct;
} SavedReply;

// What says where the replies came from. NULL ends the list.
extern const char *const JOURNAL_ORIGIN_KEYS[];

// Zero-initialize to start.
typedef struct {
  const char *path;
  json_t *origin;           // the first line
  LIST(SavedReply) replies; // to the task's first questions
  bool has_batched;         // whether any of those that were read came from a batch
  bool adds_batched;
  FILE *file;
} Journal;

// Both fail if the file answers other questions than the task's.
bool journal_read(Job *job, const char *path, const Task *task, Journal *journal, Error *error);

// Creates the file, or continues one of the same origin. Only a `batched` run goes on from a batch's replies.
bool journal_open(Job *job, const char *path, json_t *origin, bool batched, const Task *task,
                  Journal *journal, Error *error);

// Adds the reply to the next question.
bool journal_append(Job *job, Journal *journal, const Task *task, SavedReply reply, Error *error);
void journal_close(Journal *journal);
