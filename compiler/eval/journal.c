#include "compiler/eval/journal.h"

#include "compiler/base/output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define VERSION_KEY "ingot_replies"

enum { VERSION = 1 };

const char *const JOURNAL_ORIGIN_KEYS[] = {"pack_sha256", "device", "variant", NULL};

static bool take_origin(Journal *journal, json_t *line, Error *error) {
  json_int_t version = json_integer_value(json_object_get(line, VERSION_KEY));
  if (version > VERSION)
    return fail(error, "it has version %lld, and this ingotc reads version %d", version, VERSION);
  bool whole = version == VERSION;
  for (const char *const *key = JOURNAL_ORIGIN_KEYS; *key; key++)
    whole &= json_is_string(json_object_get(line, *key));
  journal->origin = line;
  return whole || fail(error, "it is not a file of replies from `ingotc eval`");
}

static bool take_reply(Job *job, Journal *journal, const Task *task, json_t *line, Error *error) {
  const char *hash, *text;
  int tokens, cut_off;
  if (json_unpack(line, "{ss ss si sb}", "question_hash", &hash, "reply", &text, "tokens", &tokens, "cut_off",
                  &cut_off))
    return fail(error, "line %zu is damaged", journal->replies.count + 2);
  const Question *question = &task->questions.items[journal->replies.count];
  if (strcmp(hash, question->hash))
    return fail(error, "it answers another question than %s:%zu, or with another token limit", task->path,
                question->line);
  PUSH(&job->arena, journal->replies, (SavedReply){text, (uint32_t)tokens, cut_off});
  journal->has_batched |= json_is_true(json_object_get(line, "batched"));
  return true;
}

// A last line without its end is what an interrupted write left. `*torn` receives its size.
static bool read_lines(Job *job, Journal *journal, const Task *task, size_t *torn, Error *error) {
  char *text = NULL;
  size_t capacity = 0;
  bool read = true;
  *torn = 0;
  for (ssize_t size; read && journal->replies.count < task->questions.count &&
                     (size = getline(&text, &capacity, journal->file)) > 0;) {
    if (text[size - 1] != '\n' && journal->origin) {
      *torn = (size_t)size;
      break;
    }
    json_t *line = job_keep(job, json_loadb(text, (size_t)size, 0, NULL));
    read = journal->origin ? take_reply(job, journal, task, line, error) : take_origin(journal, line, error);
  }
  if (ferror(journal->file)) read = fail(error, "%s", strerror(errno));
  free(text);
  return read || fail_within(error, "%s", journal->path);
}

bool journal_read(Job *job, const char *path, const Task *task, Journal *journal, Error *error) {
  *journal = (Journal){path, .file = fopen(path, "r")};
  if (!journal->file) return fail(error, "cannot open %s: %s", path, strerror(errno));
  PUSH(&job->arena, job->inputs, path);
  size_t torn;
  bool read = read_lines(job, journal, task, &torn, error);
  journal_close(journal);
  return read;
}

static bool fail_to_write(const Journal *journal, Error *error) {
  return fail(error, "cannot write %s: %s", journal->path, strerror(errno));
}

static bool write_line(const Journal *journal, const json_t *line, Error *error) {
  if (!line) return fail(error, "a reply is not UTF-8");
  return (!fseeko(journal->file, 0, SEEK_END) && !json_dumpf(line, journal->file, 0) &&
          fputc('\n', journal->file) != EOF && !fflush(journal->file)) ||
         fail_to_write(journal, error);
}

static bool check_origin(const Journal *journal, const json_t *origin, Error *error) {
  for (const char *const *key = JOURNAL_ORIGIN_KEYS; *key; key++) {
    const json_t *saved = json_object_get(journal->origin, *key);
    if (!json_equal(saved, json_object_get(origin, *key)))
      return fail(error, "%s holds replies from another %s (%s); name another file with -o", journal->path,
                  *key, json_string_value(saved));
  }
  return journal->adds_batched || !journal->has_batched ||
         fail(error,
              "%s holds replies from a batch, which --slots 1 may not repeat; name another file with -o",
              journal->path);
}

bool journal_open(Job *job, const char *path, json_t *origin, bool batched, const Task *task,
                  Journal *journal, Error *error) {
  if (!output_check(job, "the replies", path, error)) return false;
  *journal = (Journal){path, .adds_batched = batched, .file = fopen(path, "a+")};
  if (!journal->file) return fail_to_write(journal, error);
  int descriptor = fileno(journal->file);
  if (flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
    return fail(error, "another run is writing %s", path);
  size_t torn;
  rewind(journal->file);
  if (!read_lines(job, journal, task, &torn, error)) return false;
  if (journal->origin)
    return check_origin(journal, origin, error) &&
           (!torn || !ftruncate(descriptor, ftello(journal->file) - (off_t)torn) ||
            fail_to_write(journal, error));
  journal->origin = job_keep(job, json_pack("{si}", VERSION_KEY, VERSION));
  json_object_update(journal->origin, origin);
  return write_line(journal, journal->origin, error);
}

bool journal_append(Job *job, Journal *journal, const Task *task, SavedReply reply, Error *error) {
  const Question *question = &task->questions.items[journal->replies.count];
  answer_matches(question->answer, reply.text, &reply.correct,
                 &(Error){0}); // saved even if it cannot be marked
  PUSH(&job->arena, journal->replies, reply);
  json_t *line =
      json_pack("{sI sO* sb ss ss si sb ss}", "line", (json_int_t)question->line, "id", question->id,
                "correct", reply.correct, "expected", question->answer.text, "reply", reply.text, "tokens",
                reply.tokens, "cut_off", reply.cut_off, "question_hash", question->hash);
  if (journal->adds_batched) json_object_set_new(line, "batched", json_true());
  return write_line(journal, job_keep(job, line), error);
}

void journal_close(Journal *journal) {
  if (journal->file) fclose(journal->file);
  journal->file = NULL;
}
