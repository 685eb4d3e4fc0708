// The questions of `ingotc eval`, from a JSONL file. See docs/guide/gates.md.
#pragma once

#include "compiler/base/job.h"
#include "compiler/eval/answer.h"

enum { MAX_REPLY_TOKENS = 1 << 20 };

typedef struct {
  const char *path;
  bool is_gsm8k;
  Match match;                // of lines that name none
  uint32_t limit, max_tokens; // 0 for the default
} TaskOptions;

typedef struct {
  size_t line;
  json_t *id;          // or NULL
  const char *request; // for ingot_chat_render
  uint32_t max_tokens;
  const char *hash; // of those two, which decide the reply
  Answer answer;
} Question;

typedef struct {
  const char *path;
  const char *hash;    // the file's text, as SHA-256
  uint32_t max_tokens; // of lines that name none
  LIST(Question) questions;
} Task;

// The SHA-256 of a text, in hexadecimal.
const char *sha256_of_text(Arena *arena, const char *text);

bool task_read(Job *job, const TaskOptions *options, Task *task, Error *error);
