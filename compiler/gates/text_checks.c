#include "compiler/gates/text_checks.h"

#include "compiler/base/numbers.h"
#include "compiler/gates/defaults.h"
#include "runtime/embedded/core/base.h"

#include <string.h>

#define DIFFER(arena, differences, ...)                                                                      \
  ((differences).first = (differences).count++ ? (differences).first : arena_format(arena, __VA_ARGS__))

typedef struct {
  const char *name, *text;
} Probe;

// What normalizers and splitters treat differently from one another.
static const Probe TEXTS[] = {
    {"prose and code", DEFAULT_TEXT},
    {"white space", "  two\tcolumns \t\n\n\n   indented\r\nend\u00a0of\u3000line \n "},
    {"numbers", "1 22 333 4444 55555 1234567890 3.14159 -2e10 1,000,000 0x1F ²½ ١٢٣"},
    {"contractions and case",
     "I'm sure they've DON'T She'LL it’s camelCase HTTPServer snake_case İstanbul ẞ"},
    {"punctuation", "(a)[b]{c} ...!?\n\n--> <tag/> path/to\\file https://a.example/b?c=d#e \"«„"},
    {"accents", "café cafe\u0301 A\u030a \u212b q\u0307\u0323 ﬁ Ｆｕｌｌ 한글 \u1112\u1161\u11ab"},
    {"other scripts", "日本語のテキスト ไทย हिन्दी العربية עברית Ελληνικά"},
    {"emoji and rare bytes", "🙂 👩\u200d🔬 🇳🇴 \U00020000 \ufeff\u200b \x01\x7f \xff\xc3"},
};

#define USER "{\"role\": \"user\", \"content\": \"Is it raining in Oslo?\"}"
#define SYSTEM "{\"role\": \"system\", \"content\": \"Answer briefly.\"}"
#define ANSWER "{\"role\": \"assistant\", \"content\": \"It is not.\"}"
#define FOLLOW_UP "{\"role\": \"user\", \"content\": \"And in Bergen?\"}"
#define TOOLS                                                                                                \
  "\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"weather\", \"description\": \"Look it "   \
  "up.\", \"parameters\": {\"type\": \"object\", \"properties\": {\"city\": {\"type\": \"string\", "         \
  "\"description\": \"Its name.\"}}, \"required\": [\"city\"]}}}]"
#define CALL_AND_RESULT                                                                                      \
  "{\"role\": \"assistant\", \"content\": \"\", \"tool_calls\": [{\"id\": \"call12345\", \"type\": "         \
  "\"function\", \"function\": {\"name\": \"weather\", \"arguments\": {\"city\": \"Oslo\"}}}]}, "            \
  "{\"role\": \"tool\", \"tool_call_id\": \"call12345\", \"name\": \"weather\", \"content\": \"Dry.\"}"
#define MESSAGES(list) "\"messages\": [" list "]"

// Each is the members of a chat request.
static const Probe CONVERSATIONS[] = {
    {"one message", MESSAGES(USER)},
    {"a system message", MESSAGES(SYSTEM "," USER)},
    {"several turns", MESSAGES(USER "," ANSWER "," FOLLOW_UP "," ANSWER "," USER)},
    {"several turns after a system message", MESSAGES(SYSTEM "," USER "," ANSWER "," FOLLOW_UP)},
    {"a finished conversation", MESSAGES(USER "," ANSWER) ", \"add_generation_prompt\": false"},
    {"white space and markup",
     MESSAGES("{\"role\": \"user\", \"content\": \" \\n<b>\\\"É\\\" & 中</b>\\n \"}")},
    {"thinking on", MESSAGES(USER) ", \"enable_thinking\": true"},
    {"thinking off", MESSAGES(USER) ", \"enable_thinking\": false"},
    {"earlier reasoning", MESSAGES(USER ", {\"role\": \"assistant\", \"reasoning_content\": \"Let me see.\", "
                                        "\"content\": \"No.\"}," FOLLOW_UP)},
    {"tools", MESSAGES(SYSTEM "," USER) "," TOOLS},
    {"a tool call and its result", MESSAGES(USER "," CALL_AND_RESULT) "," TOOLS},
    {"documents", MESSAGES(USER) ", \"documents\": [{\"title\": \"Forecast\", \"text\": \"Dry all day.\"}]"},
};

static bool same_bytes(const void *a, size_t a_size, const void *b, size_t b_size) {
  return a_size == b_size && (!a_size || !memcmp(a, b, a_size));
}

// A user's text is `plain`: added tokens in it are not special.
static bool same_ids(const TextTokenizer *const both[2], Bytes text, bool plain) {
  ingot_allocator allocator = {0};
  TextTokens found[2] = {{0}};
  ingot_status status[2];
  for (size_t i = 0; i < 2; i++)
    status[i] = text_encode(both[i], &allocator, (const char *)text.items, text.count,
                            &(TextRange){0, text.count}, plain, &found[i], NULL);
  bool same = status[0] == status[1] &&
              tokens_equal((Tokens){found[0].ids, found[0].count}, (Tokens){found[1].ids, found[1].count});
  for (size_t i = 0; i < 2; i++) ingot_release(&allocator, found[i].ids);
  return same;
}

static bool same_token(const TextTokenizer *const both[2], uint32_t id) {
  size_t sizes[2];
  const char *first = text_token_bytes(both[0], id, &sizes[0]);
  const char *second = text_token_bytes(both[1], id, &sizes[1]);
  return same_bytes(first, sizes[0], second, sizes[1]) &&
         text_is_special(both[0], id) == text_is_special(both[1], id);
}

static void append_token(Arena *arena, const TextTokenizer *tokenizer, uint32_t id, Bytes *text) {
  size_t size;
  const char *bytes = text_token_bytes(tokenizer, id, &size);
  if (size) bytes_append(arena, text, bytes, size);
}

// Alone, the text needs each merge that makes the token. Neighbours bring out the merges' order, and the
// white space that an added token takes with it. `text` is scratch.
static bool same_ids_around(Arena *arena, const TextTokenizer *const both[2], uint32_t id, Bytes *text) {
  const TextTokenizer *source = both[1];
  text->count = 0;
  append_token(arena, source, id, text);
  if (!text->count) return true;
  if (!same_ids(both, *text, false) || !same_ids(both, *text, true)) return false;
  append_token(arena, source, (uint32_t)(id * UINT64_C(7919) % source->token_count), text);
  append_token(arena, source, id, text);
  bytes_append(arena, text, " a ", 3);
  append_token(arena, source, id, text);
  bytes_append(arena, text, " a", 2);
  return same_ids(both, *text, false);
}

Differences tokenizer_differences(Arena *arena, const TextProcessor *pack, const TextProcessor *source) {
  Differences found = {0};
  if (!same_bytes(pack->prefix, pack->prefix_count * sizeof(uint32_t), source->prefix,
                  source->prefix_count * sizeof(uint32_t)))
    DIFFER(arena, found, "a raw text starts with other tokens");
  if (same_bytes(pack->tokenizer_section, pack->tokenizer_size, source->tokenizer_section,
                 source->tokenizer_size))
    return found;
  const TextTokenizer *const both[2] = {&pack->tokenizer, &source->tokenizer};
  uint32_t count = larger(both[0]->token_count, both[1]->token_count);
  for (uint32_t id = 0; id < count; id++)
    if (!same_token(both, id)) DIFFER(arena, found, "id %u is another token", id);
  if (found.count) return found; // other ids for texts would only follow from these
  Bytes text = {0};
  for (uint32_t id = 0; id < count; id++)
    if (!same_ids_around(arena, both, id, &text))
      DIFFER(arena, found, "a text with token %u gets other ids", id);
  for (const Probe *probe = TEXTS; probe < TEXTS + COUNT_OF(TEXTS); probe++)
    if (!same_ids(both, (Bytes){(uint8_t *)probe->text, strlen(probe->text)}, false))
      DIFFER(arena, found, "a text of %s gets other ids", probe->name);
  return found;
}

// NULL if the template refuses it.
static const char *render(Arena *arena, const TextProcessor *processor, const char *members) {
  return processor_render(arena, processor, NULL, arena_format(arena, "{%s}", members), &(Error){0});
}

Differences template_differences(Arena *arena, const TextProcessor *pack, const TextProcessor *source) {
  Differences found = {0};
  for (const Probe *probe = CONVERSATIONS; probe < CONVERSATIONS + COUNT_OF(CONVERSATIONS); probe++) {
    const char *actual = render(arena, pack, probe->text), *expected = render(arena, source, probe->text);
    if (actual && expected ? strcmp(actual, expected) : actual != expected)
      DIFFER(arena, found, "a request with %s gets another prompt", probe->name);
  }
  return found;
}

bool template_drops_message(Arena *arena, const TextProcessor *processor) {
  const char *first = render(arena, processor, MESSAGES(USER));
  const char *second = render(arena, processor, MESSAGES(FOLLOW_UP));
  return first && second && !strcmp(first, second);
}
