#include "compiler/eval/ask.h"

#include "compiler/base/path.h"
#include "compiler/eval/generate.h"
#include "ingot_chat.h"

#include <string.h>

static bool render(Arena *arena, const DevicePack *pack, const Question *question, Tokens *tokens,
                   Error *error) {
  ingot_chat_request request = {sizeof request, .json = question->request, strlen(question->request),
                                &FIXED_DATE};
  ingot_prompt *prompt;
  ingot_error cause;
  if (ingot_chat_render(pack->pack, &request, &prompt, &cause)) return fail(error, "%s", cause.message);
  size_t count;
  const uint32_t *ids = ingot_prompt_tokens(prompt, &count);
  tokens_append(arena, tokens, ids, count);
  ingot_prompt_free(prompt);
  uint32_t context = ingot_pack_describe(pack->pack)->max_context;
  return count < context ||
         fail(error, "the prompt's %zu tokens leave no room in the context of %u", count, context);
}

// A bad line must not wait for the replies before it. `*context` receives the positions that they need.
static bool render_all(Job *job, const DevicePack *pack, const Task *task, Tokens *prompts, uint32_t *context,
                       Error *error) {
  size_t cramped = 0;
  for (size_t i = 0; i < task->questions.count; i++) {
    const Question *question = &task->questions.items[i];
    if (!render(&job->arena, pack, question, &prompts[i], error))
      return fail_within(error, "%s:%zu: %s", task->path, question->line, pack->path);
    uint32_t needed = (uint32_t)prompts[i].count + question->max_tokens;
    cramped += needed > ingot_pack_describe(pack->pack)->max_context;
    if (needed > *context) *context = needed;
  }
  if (cramped)
    job_note(job,
             arena_format(&job->arena, "the context of %s may cut %zu replies off before their token limit",
                          pack->path, cramped));
  return true;
}

static bool open_journal(Job *job, const EvalTarget *target, const DevicePack *pack, const Task *task,
                         Journal *journal, Error *error) {
  Arena *arena = &job->arena;
  json_t *origin = job_keep(job, json_object());
  if (!device_describe(pack, origin, error)) return false;
  const ingot_model_info *model = ingot_model_describe(pack->model);
  bool batched = target->slots != 1;
  const char *run =
      arena_format(arena, "%s %s %s %u %s%s", task->hash, task->questions.items[0].hash, model->variant->name,
                   task->max_tokens, model->device->name, batched ? "" : " alone");
  const char *name =
      arena_format(arena, "replies-%.12s-%.8s.jsonl",
                   json_string_value(json_object_get(origin, "pack_sha256")), sha256_of_text(arena, run));
  const char *path = target->output ? target->output : path_resolve(arena, target->folder, name);
  if (!journal_open(job, path, origin, batched, task, journal, error)) return false;
  if (journal->replies.count)
    job_note(job, arena_format(arena, "%s already has %zu of the %zu replies", path, journal->replies.count,
                               task->questions.count));
  return true;
}

bool ask(Job *job, const EvalTarget *target, const Task *task, Journal *journal, Error *error) {
  DevicePack pack = {0};
  Tokens *prompts = NEW(&job->arena, Tokens, task->questions.count);
  uint32_t context = 0;
  bool answered = device_open_pack(job, target->pack, &pack, error) &&
                  (!ingot_pack_describe(pack.pack)->embedding_size ||
                   fail(error,
                        "eval is for models that generate text, and %s gives vectors or scores; `ingotc "
                        "verify` checks those",
                        target->pack)) &&
                  render_all(job, &pack, task, prompts, &context, error) &&
                  device_load_model(&pack, target->choice, context, error) &&
                  open_journal(job, target, &pack, task, journal, error) &&
                  generate_replies(job, &pack, task, prompts, target->slots, journal, error);
  journal_close(journal);
  device_close(&pack);
  return answered;
}
