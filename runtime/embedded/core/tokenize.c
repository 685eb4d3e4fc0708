// The public face of the pack's tokenizer.
#include "runtime/embedded/core/pack.h"

ingot_status ingot_tokenize(const ingot_pack *pack, const char *text, size_t size, const ingot_span *plain,
                            size_t plain_count, uint32_t **tokens, size_t *count, ingot_error *error) {
  if (!pack || !tokens || !count || (size && !text) || (plain_count && !plain))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  *tokens = NULL;
  *count = 0;
  if (!pack->info.has_tokenizer)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED,
                      "the pack has no tokenizer, so it takes only token ids");
  for (size_t i = 0; i < plain_count; i++)
    if (plain[i].start > plain[i].end || plain[i].end > size || (i && plain[i].start < plain[i - 1].end))
      return ingot_fail(error, INGOT_ERROR_ARGUMENT, "plain span %zu is out of order or past the text", i);

  const ingot_allocator *allocator = &pack->info.allocator;
  TextRange *ranges = ingot_allocate(allocator, plain_count, sizeof *ranges);
  if (!ranges) return out_of_memory(error);
  for (size_t i = 0; i < plain_count; i++) ranges[i] = (TextRange){plain[i].start, plain[i].end};
  TextTokens list = {0};
  ingot_status status =
      text_encode(&pack->tokenizer, allocator, text ? text : "", size, ranges, plain_count, &list, error);
  ingot_release(allocator, ranges);
  if (status != INGOT_OK) {
    ingot_release(allocator, list.ids);
    return status;
  }
  *tokens = list.ids;
  *count = list.count;
  return INGOT_OK;
}

void ingot_tokens_free(const ingot_pack *pack, uint32_t *tokens) {
  if (tokens) ingot_release(&pack->info.allocator, tokens);
}

const char *ingot_token_bytes(const ingot_pack *pack, uint32_t token, size_t *size) {
  *size = 0;
  if (!pack->info.has_tokenizer || !text_has_token(&pack->tokenizer, token)) return NULL;
  return text_token_bytes(&pack->tokenizer, token, size);
}

bool ingot_token_is_control(const ingot_pack *pack, uint32_t token) {
  return pack->info.has_tokenizer && text_is_control(&pack->tokenizer, token);
}

bool ingot_token_is_special(const ingot_pack *pack, uint32_t token) {
  return pack->info.has_tokenizer && text_is_special(&pack->tokenizer, token);
}
