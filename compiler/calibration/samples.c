#include "compiler/calibration/samples.h"

#include "models/embedder.h"

// passages.txt. The earlier passages are as varied as they can be, since the normal effort reads only those.
// A conversation's turns alternate between the user and the assistant.
extern const char CALIBRATION_PASSAGES[];

#define PASSAGE_BREAK "\n%%\n"
#define TURN_BREAK "\n%\n"

// Returns the text up to the separator, and moves past both.
static const char *take_until(Arena *arena, const char **text, const char *separator) {
  const char *start = *text, *end = strstr(start, separator);
  size_t size = end ? (size_t)(end - start) : strlen(start);
  *text += size + (end ? strlen(separator) : 0);
  return arena_format(arena, "%.*s", (int)size, start);
}

// NULL if the passage is no conversation, or the model has no template that takes it.
static const char *as_chat(Arena *arena, const TextProcessor *processor, const char *passage) {
  if (!processor->template_size || !strstr(passage, TURN_BREAK)) return NULL;
  json_t *messages = json_array(), *request = json_pack("{so}", "messages", messages);
  for (size_t i = 0; *passage; i++)
    json_array_append_new(messages, json_pack("{ss ss}", "role", i % 2 ? "assistant" : "user", "content",
                                              take_until(arena, &passage, TURN_BREAK)));
  size_t size = json_dumpb(request, NULL, 0, 0);
  char *text = NEW(arena, char, size + 1);
  json_dumpb(request, text, size, 0);
  json_decref(request);
  return processor_render(arena, processor, NULL, text, &(Error){0});
}

static const char *as_prose(Arena *arena, const char *passage) {
  const char *prose = take_until(arena, &passage, TURN_BREAK);
  while (*passage) prose = arena_format(arena, "%s\n\n%s", prose, take_until(arena, &passage, TURN_BREAK));
  return prose;
}

// Some templates add a system prompt of hundreds of tokens. It would fill each conversation's window with the
// same words, so only its two ends stay.
static bool shorten_preamble(Arena *arena, const TextProcessor *processor, const char *passage,
                             const char *chat, Tokens *tokens, Error *error) {
  enum { KEPT_AT_EACH_END = 32 };
  const char *question = strstr(chat, take_until(arena, &passage, TURN_BREAK));
  Tokens preamble = {0};
  if (question &&
      !processor_encode(arena, processor, arena_format(arena, "%.*s", (int)(question - chat), chat),
                        &preamble, error))
    return false;
  size_t end = smaller(preamble.count, tokens->count);
  if (end <= 2 * KEPT_AT_EACH_END) return true;
  size_t cut = end - 2 * KEPT_AT_EACH_END;
  tokens->count -= cut;
  uint32_t *middle = tokens->items + KEPT_AT_EACH_END;
  memmove(middle, middle + cut, (tokens->count - KEPT_AT_EACH_END) * sizeof *middle);
  return true;
}

Span samples_framed(Arena *arena, const Frame *frame, bool is_pair, Tokens query, Tokens text) {
  Tokens all = {0};
  tokens_append(arena, &all, frame->before.items, frame->before.count);
  tokens_append(arena, &all, query.items, query.count);
  tokens_append(arena, &all, frame->between.items, frame->between.count);
  uint32_t second_segment = is_pair && frame->has_segments ? (uint32_t)all.count : 0;
  tokens_append(arena, &all, text.items, text.count);
  tokens_append(arena, &all, frame->after.items, frame->after.count);
  return (Span){all.items, (uint32_t)all.count, .second_segment = second_segment};
}

// A reranker takes the text's start for the query.
static Span framed(Arena *arena, const Embedder *embedder, const TextProcessor *processor, Tokens text,
                   uint32_t length) {
  const Frame *frame = embedder->reranks ? &processor->pair : &processor->single;
  size_t around = frame->before.count + frame->between.count + frame->after.count;
  if (length <= around || !text.count) return (Span){0};
  size_t count = smaller(text.count, length - around), query = embedder->reranks ? count / 8 : 0;
  return samples_framed(arena, frame, embedder->reranks, (Tokens){text.items, query},
                        (Tokens){text.items + query, count - query});
}

bool samples_built_in(Arena *arena, const ModelConfig *model, const TextProcessor *processor, size_t count,
                      uint32_t length, Spans *spans, Error *error) {
  for (const char *rest = CALIBRATION_PASSAGES; *rest && count; count--) {
    const char *passage = take_until(arena, &rest, PASSAGE_BREAK);
    const char *chat = model->embedder ? NULL : as_chat(arena, processor, passage);
    Tokens tokens = {0};
    if (!chat && !model->embedder) processor_append_raw(arena, processor, NULL, 0, &tokens);
    if (!processor_encode(arena, processor, chat ? chat : as_prose(arena, passage), &tokens, error) ||
        (chat && !shorten_preamble(arena, processor, passage, chat, &tokens, error)))
      return false;
    Span span = model->embedder ? framed(arena, model->embedder, processor, tokens, length)
                                : (Span){tokens.items, (uint32_t)smaller(tokens.count, length)};
    if (span.count) PUSH(arena, *spans, span);
  }
  return true;
}

Spans samples_of_text(Arena *arena, const ModelConfig *model, const TextProcessor *processor, Tokens text,
                      uint32_t length, uint32_t most) {
  Windows windows =
      processor_windows(arena, model->embedder ? &(TextProcessor){0} : processor, text, length, most);
  Spans spans = {0};
  for (const Tokens *window = windows.items; window < END_OF(windows); window++) {
    Span span = model->embedder ? framed(arena, model->embedder, processor, *window, length)
                                : (Span){window->items, (uint32_t)window->count};
    if (span.count) PUSH(arena, spans, span);
  }
  return spans;
}
