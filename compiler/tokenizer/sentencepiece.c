// The file is a protocol buffer, of which only a few numbers and strings matter. GGUF holds the same pieces,
// scores and types, so its converter does the rest.
#include "compiler/tokenizer/sentencepiece.h"

#include "compiler/tokenizer/families.h"
#include "compiler/tokenizer/tokenizer_gguf.h"
#include "compiler/weights/file.h"

#include <string.h>

enum { MAX_FILE_SIZE = 64 << 20, MAX_FIELD = 63 };
enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

// The numbers of fields, in the model and then in each of its three kinds of message.
enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum { TRAINER_ALGORITHM = 3, TRAINER_SPACE_AS_SUFFIX = 24, TRAINER_BYTE_FALLBACK = 35 };
enum { NORMALIZER_MAP = 2, NORMALIZER_ADDS_SPACE = 3, NORMALIZER_JOINS_SPACES = 4, NORMALIZER_ESCAPES = 5 };
enum { ALGORITHM_BPE = 2 };

// A field's value: a number, or that many bytes.
typedef struct {
  uint64_t size;
  const uint8_t *bytes;
} Wire;

typedef struct {
  Wire fields[MAX_FIELD + 1];
} Message;

static bool take_varint(Wire *rest, uint64_t *value) {
  *value = 0;
  for (unsigned shift = 0; rest->size && shift < 64; shift += 7) {
    uint8_t byte = *rest->bytes++;
    rest->size--;
    *value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

static bool take_field(Wire *rest, uint64_t *number, Wire *value) {
  uint64_t tag;
  if (!take_varint(rest, &tag)) return false;
  *number = tag >> 3;
  *value = (Wire){0};
  switch (tag & 7) {
  case WIRE_VARINT: return take_varint(rest, &value->size);
  case WIRE_FIXED64: value->size = 8; break;
  case WIRE_FIXED32: value->size = 4; break;
  default:
    if ((tag & 7) != WIRE_BYTES || !take_varint(rest, &value->size)) return false;
  }
  if (value->size > rest->size) return false;
  value->bytes = rest->bytes;
  *rest = (Wire){rest->size - value->size, rest->bytes + value->size};
  return true;
}

// Fields that are absent keep the values that `message` has.
static bool read_message(Wire rest, Message *message) {
  uint64_t number;
  Wire value;
  while (rest.bytes && rest.size) {
    if (!take_field(&rest, &number, &value)) return false;
    if (number <= MAX_FIELD) message->fields[number] = value;
  }
  return rest.bytes;
}

typedef struct {
  json_t *tokens, *scores, *types;
  Message trainer, normalizer;
} Model;

static bool read_piece(Wire bytes, Model *model) {
  Message piece = {{[PIECE_TYPE] = {PIECE_NORMAL}}};
  if (!read_message(bytes, &piece)) return false;
  Wire text = piece.fields[PIECE_TEXT], stored = piece.fields[PIECE_SCORE];
  float score = 0;
  if (stored.bytes && stored.size == sizeof score) memcpy(&score, stored.bytes, sizeof score);
  uint64_t type = piece.fields[PIECE_TYPE].size;
  if (type == PIECE_UNUSED) type = PIECE_BYTE; // it keeps its id here, and no merge makes it
  return text.bytes &&
         !json_array_append_new(model->tokens, json_stringn((const char *)text.bytes, text.size)) &&
         !json_array_append_new(model->scores, json_real(score)) &&
         !json_array_append_new(model->types, json_integer((json_int_t)type));
}

static bool read_model(Wire rest, Model *model) {
  uint64_t number;
  Wire value;
  while (rest.size)
    if (!take_field(&rest, &number, &value) || (number == MODEL_PIECE && !read_piece(value, model)) ||
        (number == MODEL_TRAINER && !read_message(value, &model->trainer)) ||
        (number == MODEL_NORMALIZER && !read_message(value, &model->normalizer)))
      return false;
  return json_array_size(model->tokens);
}

static const char *unsupported_part(const Model *model) {
  const Wire *trainer = model->trainer.fields, *normalizer = model->normalizer.fields;
  if (trainer[TRAINER_ALGORITHM].size != ALGORITHM_BPE) return "a model_type other than BPE";
  if (trainer[TRAINER_SPACE_AS_SUFFIX].size) return "treat_whitespace_as_suffix";
  if (normalizer[NORMALIZER_MAP].size) return "a normalization rule other than identity";
  if (normalizer[NORMALIZER_JOINS_SPACES].size) return "remove_extra_whitespaces";
  return normalizer[NORMALIZER_ESCAPES].size ? NULL : "turning escape_whitespaces off";
}

static void rename_pieces(Job *job, const json_t *renamed, Model *model) {
  json_t *known = job_keep(job, json_object()), *token;
  size_t id;
  json_array_foreach (model->tokens, id, token) json_object_set(known, json_string_value(token), token);
  for (id = 0; renamed && id < json_array_size(model->tokens); id++) {
    json_t *text = json_object_get(json_object_get(renamed, arena_format(&job->arena, "%zu", id)), "content");
    if (!json_string_length(text) || json_object_get(known, json_string_value(text))) continue;
    json_array_set(model->tokens, id, text);
    json_array_set_new(model->types, id, json_integer(PIECE_USER_DEFINED));
  }
}

static bool read_file(Job *job, const char *path, Wire *contents, Error *error) {
  job_add_input(job, path);
  WeightFile file;
  bool read = weight_file_open(path, &file, error) &&
              (file.size <= MAX_FILE_SIZE || fail(error, "%s is over the limit of 64 MiB", path));
  if (read) {
    uint8_t *bytes = NEW(&job->arena, uint8_t, file.size);
    *contents = (Wire){file.size, bytes};
    read = weight_file_read(&file, 0, bytes, file.size, error);
  }
  weight_file_close(&file);
  return read;
}

static json_t *convert(Job *job, const Model *model, bool legacy, Error *error) {
  json_t *metadata =
      json_pack("{ss sO sO sO}", GGUF_TOKENIZER "model", "llama", GGUF_TOKENIZER "tokens", model->tokens,
                GGUF_TOKENIZER "scores", model->scores, GGUF_TOKENIZER "token_type", model->types);
  json_t *json = tokenizer_from_gguf(job_keep(job, metadata), error);
  if (!json) return NULL;
  if (!model->normalizer.fields[NORMALIZER_ADDS_SPACE].size)
    tokenizer_use_metaspace(json, "never", NULL);
  else
    tokenizer_use_metaspace(json, "first", legacy ? "always" : NULL);
  json_object_set_new(json_object_get(json, "model"), "byte_fallback",
                      json_boolean(model->trainer.fields[TRAINER_BYTE_FALLBACK].size));
  return job_keep(job, json);
}

json_t *sentencepiece_read(Job *job, const char *path, const json_t *renamed, bool legacy, Error *error) {
  Model model = {
      job_keep(job, json_array()), job_keep(job, json_array()), job_keep(job, json_array()),
      .normalizer = {
          {[NORMALIZER_ADDS_SPACE] = {1}, [NORMALIZER_JOINS_SPACES] = {1}, [NORMALIZER_ESCAPES] = {1}}}};
  Wire contents;
  if (!read_file(job, path, &contents, error)) return NULL;
  json_t *json = NULL;
  if (!read_model(contents, &model)) {
    fail(error,
         "it is not a whole SentencePiece model; name a tokenizer.json with the recipe's `tokenizer`, or "
         "write one with transformers' AutoTokenizer and save_pretrained()");
  } else if (unsupported_part(&model)) {
    fail(error, "%s is not supported", unsupported_part(&model));
  } else {
    rename_pieces(job, renamed, &model);
    json = convert(job, &model, legacy, error);
  }
  if (!json) fail_within(error, "%s", path);
  return json;
}
