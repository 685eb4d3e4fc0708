// Decoders: none needs a stage, because each token's bytes are worked out here.
#include "compiler/tokenizer/tokenizer_builder.h"
#include "compiler/tokenizer/unicode.h"

#include <stdlib.h>
#include <string.h>

static bool is_space(json_t *text) {
  return json_string_length(text) == 1 && json_string_value(text)[0] == ' ';
}

static bool read_space(TokenizerBuilder *builder, json_t *stand_in) {
  const char *text = json_string_value(stand_in);
  if (builder->decoder.space || !text || !text[0])
    return fail(builder->error, "one String must stand for a space");
  builder->decoder.space = text;
  return true;
}

static bool read_replace(TokenizerBuilder *builder, json_t *replace) {
  if (!is_space(json_object_get(replace, "content")))
    return fail(builder->error, "its content must be a space");
  return read_space(builder, json_object_get(json_object_get(replace, "pattern"), "String"));
}

static bool read_strip(TokenizerBuilder *builder, json_t *strip) {
  json_int_t start = json_integer_value(json_object_get(strip, "start"));
  if (!builder->decoder.is_fused || !is_space(json_object_get(strip, "content")) || start > 1 ||
      json_integer_value(json_object_get(strip, "stop")))
    return fail(builder->error, "it must follow Fuse, and take only one leading space");
  builder->decoder.strips_space = start == 1;
  return true;
}

static bool read_step(TokenizerBuilder *builder, json_t *step) {
  const char *type = tokenizer_type(step);
  bool read = true;
  if (tokenizer_type_is(step, "Sequence")) {
    json_t *steps = json_object_get(step, "decoders");
    for (size_t i = 0; i < json_array_size(steps); i++)
      if (!read_step(builder, json_array_get(steps, i))) return false;
  } else if (builder->is_byte_level != tokenizer_type_is(step, "ByteLevel")) {
    return fail(builder->error, "the decoder %s is not supported %s a ByteLevel pre-tokenizer", type,
                builder->is_byte_level ? "with" : "without");
  } else if (tokenizer_type_is(step, "Metaspace")) {
    read = read_space(builder, json_object_get(step, "replacement"));
    builder->decoder.strips_space = !tokenizer_scheme_is(step, "never");
  } else if (tokenizer_type_is(step, "WordPiece")) {
    builder->decoder.inner = json_string_value(json_object_get(step, "prefix"));
    builder->decoder.strips_space = true;
  } else if (tokenizer_type_is(step, "Replace")) {
    read = read_replace(builder, step);
  } else if (tokenizer_type_is(step, "Strip")) {
    read = read_strip(builder, step);
  } else if (tokenizer_type_is(step, "ByteFallback")) {
    builder->decoder.has_bytes = true;
  } else if (tokenizer_type_is(step, "Fuse")) {
    builder->decoder.is_fused = true;
  } else if (!builder->is_byte_level) {
    return fail(builder->error, "the decoder %s is not supported", type);
  }
  return read || fail_within(builder->error, "the decoder %s", type);
}

bool tokenizer_read_decoder(TokenizerBuilder *builder, json_t *decoder, json_t *model) {
  builder->decoder.has_bytes = json_is_true(json_object_get(model, "byte_fallback"));
  if (decoder && !json_is_null(decoder)) return read_step(builder, decoder);
  return builder->is_byte_level || !json_object_get(model, "merges") ||
         fail(builder->error, "BPE without a ByteLevel pre-tokenizer needs a decoder");
}

// A byte-level vocabulary spells each byte as a visible character: Latin-1's stand for themselves, and the
// other 68 take the code points from U+0100 on. Returns the byte, or -1 outside that alphabet.
static int byte_spelled_by(uint32_t code) {
  static const CharRange invisible[] = {{0x00, 0x21}, {0x7f, 0xa1}, {0xad, 0xae}};
  uint32_t first_stand_in = 0x100;
  for (const CharRange *range = invisible; range < invisible + COUNT_OF(invisible); range++) {
    uint32_t count = range->end - range->begin;
    if (code >= range->begin && code < range->end) return -1;
    if (code >= first_stand_in && code < first_stand_in + count)
      return (int)(range->begin + code - first_stand_in);
    first_stand_in += count;
  }
  return code < 0x100 ? (int)code : -1;
}

static bool decode_alphabet(Arena *arena, const char *spelling, Bytes *bytes) {
  for (const char *at = spelling; *at;) {
    int byte = byte_spelled_by(unicode_read(&at));
    if (byte < 0) {
      bytes->count = 0;
      bytes_append(arena, bytes, spelling, strlen(spelling));
      return false;
    }
    PUSH(arena, *bytes, (uint8_t)byte);
  }
  return bytes->count > 0;
}

static bool names_byte(const char *spelling) {
  return !strncmp(spelling, "<0x", 3) && strspn(spelling + 3, "0123456789ABCDEFabcdef") == 2 &&
         !strcmp(spelling + 5, ">");
}

bool tokenizer_decode(const TokenizerBuilder *builder, const char *spelling, Bytes *bytes) {
  bytes->count = 0;
  if (builder->is_byte_level) return decode_alphabet(builder->arena, spelling, bytes);
  if (builder->decoder.has_bytes && names_byte(spelling)) {
    PUSH(builder->arena, *bytes, (uint8_t)strtoul(spelling + 1, NULL, 16));
    return true;
  }
  const char *space = builder->decoder.space, *inner = builder->decoder.inner;
  if (inner && !strncmp(spelling, inner, strlen(inner)))
    spelling += strlen(inner);
  else if (inner)
    PUSH(builder->arena, *bytes, ' ');
  while (*spelling) {
    bool is_stand_in = space && !strncmp(spelling, space, strlen(space));
    PUSH(builder->arena, *bytes, (uint8_t)(is_stand_in ? ' ' : *spelling));
    spelling += is_stand_in ? strlen(space) : 1;
  }
  return true;
}
