// Fuzzes packs, from opening to a reply, saved state, and requests for embeddings. Their checksums are put
// right first, as those of a forged one would be.
#include "ingot_embed.h"
#include "runtime/embedded/batch/saved.h"
#include "runtime/embedded/core/pack_format.h"
#include "runtime/embedded/core/support.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/null_driver.h"

#include <stdlib.h>

static void seal_section(char *file, size_t size, char *entry) {
  PackSection section;
  memcpy(&section, entry, sizeof section);
  if (section.piece_size < PACK_PAGE_SIZE || !range_fits(section.offset, section.size, size)) return;
  size_t count = pack_piece_count(&section);
  if (!range_fits(section.checksums_offset, count * sizeof(uint64_t), size)) return;
  for (size_t i = 0, done = 0; i < count; i++, done += section.piece_size) {
    uint64_t sum =
        ingot_checksum(file + section.offset + done, smaller(section.piece_size, section.size - done));
    memcpy(file + section.checksums_offset + i * sizeof sum, &sum, sizeof sum);
  }
  section.checksum = ingot_checksum(file + section.checksums_offset, count * sizeof(uint64_t));
  memcpy(entry, &section, sizeof section);
}

static void seal(char *file, size_t size) {
  if (size < sizeof(PackHeader)) return;
  PackHeader header = *(PackHeader *)file;
  for (size_t i = 0, at = header.table_offset; i < smaller(header.section_count, 16);
       i++, at += header.section_stride)
    if (range_fits(at, sizeof(PackSection), size)) seal_section(file, size, file + at);
  size_t from = offsetof(PackHeader, file_size);
  if (header.directory_size >= from && header.directory_size <= size)
    ((PackHeader *)file)->checksum = ingot_checksum(file + from, header.directory_size - from);
}

static void save_and_restore(ingot_session *session) {
  size_t size;
  if (ingot_session_save(session, NULL, 0, &size, NULL) || size > 1 << 24) return;
  void *saved = malloc(size);
  if (!ingot_session_save(session, saved, size, &size, NULL))
    EXPECT(!ingot_session_restore(session, saved, size, NULL));
  free(saved);
}

static bool embed(ingot_session *session, const char *json, size_t size) {
  bool is_answered = false;
  for (int reranks = 0; reranks < 2; reranks++) {
    ingot_embedding *embedding;
    ingot_completion_error error = {0};
    const char *response = NULL;
    ingot_embedding_request request = {sizeof request, json, size, reranks};
    ingot_status status = ingot_embedding_create(session, &request, &embedding, &error);
    while (!status && !response) status = ingot_embedding_poll(embedding, true, &response, &error.cause);
    EXPECT(status ? error.cause.message[0] : response[strlen(response) - 1] == '}');
    ingot_embedding_free(embedding);
    is_answered |= !status;
  }
  return is_answered;
}

static void note_dispatch(void *user, const ingot_dispatch_info *dispatch) {
  (void)user;
  fuzz_touch(dispatch->kernel, strlen(dispatch->kernel) + 1);
}

static void profile(ingot_session *session) {
  for (size_t i = 0; i < 32; i++) ingot_session_profile(session, i, 0, note_dispatch, NULL, NULL);
}

static void talk(const ingot_pack *pack, ingot_session *session) {
  static const char JSON[] = "{\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}], \"logprobs\": true,"
                             " \"logit_bias\": {\"1\": 1}, \"presence_penalty\": 1, \"choices\": [\"aa\"]}";
  ingot_chat_request request = {sizeof request, .json = JSON, .json_size = sizeof JSON - 1};
  ingot_reply *reply = NULL;
  if (!ingot_reply_create(pack, &request, NULL, &reply, NULL) && !ingot_reply_start(reply, session, 0, NULL))
    ingot_reply_wait(reply, NULL, NULL, NULL);
  ingot_reply_free(reply);

  ingot_request plain;
  ingot_request_init(&plain, sizeof plain, pack);
  plain.prompt = (uint32_t[]){0, 1, 'a', 0, 1};
  plain.prompt_count = 5;
  plain.speculation = INGOT_SPECULATE_NGRAM;
  ingot_generate(session, &plain, NULL, NULL, NULL);

  float *logits = calloc(ingot_pack_describe(pack)->vocabulary_size, 2 * sizeof *logits);
  ingot_session_score(session, (uint32_t[]){0, 1, 2}, 3, 2, logits, NULL);
  free(logits);
  save_and_restore(session);
  static const char PAIR[] = "{\"query\": \"a\", \"documents\": [\"b\"]}";
  embed(session, PAIR, sizeof PAIR - 1);
  profile(session);
}

static bool restore(ingot_session *session, const char *saved, size_t size) {
  return !ingot_session_restore(session, saved, size, NULL);
}

// `first`, which may be NULL, is given a fresh session and the data.
static bool use(const ingot_pack *pack, bool (*first)(ingot_session *, const char *, size_t),
                const char *data, size_t size) {
  VkDeviceCreateInfo enabled = {0};
  ingot_vulkan_device device = null_driver();
  device.create_info = &enabled;
  ingot_model_options options = {sizeof options, .context = 64, .threads = 1, .vulkan = &device};
  options.drafter = ingot_pack_describe(pack)->drafter_bytes > 0;
  ingot_vulkan_needs *needs;
  ingot_model *model = NULL;
  ingot_session *session = NULL;
  bool is_loaded = !ingot_vulkan_add_needs(pack, &device, &enabled, &needs, NULL) &&
                   !ingot_model_load(pack, &options, &model, NULL) &&
                   !ingot_session_create(model, NULL, &session, NULL);
  bool is_used = is_loaded && (!first || first(session, data, size));
  if (is_loaded) talk(pack, session);
  ingot_session_free(session);
  ingot_model_free(model);
  ingot_vulkan_needs_free(needs);
  return is_used;
}

static bool fuzz_pack(const char *data, size_t size) {
  char *file = fuzz_copy(data, size);
  seal(file, size);
  ingot_pack *pack;
  ingot_error error = {""};
  bool is_used = !ingot_pack_open_memory(file, size, NULL, &pack, &error) && use(pack, NULL, NULL, 0);
  EXPECT(pack || error.message[0]);
  ingot_pack_close(pack);
  free(file);
  return is_used;
}

// Its argument is the pack.
static bool fuzz_saved_state(const char *data, size_t size) {
  static ingot_pack *pack;
  EXPECT(pack || !ingot_pack_open(fuzz_arguments[0], NULL, &pack, NULL));
  char *saved = fuzz_copy(data, size);
  size_t from = offsetof(SavedHeader, pack);
  if (size >= sizeof(SavedHeader))
    ((SavedHeader *)saved)->checksum = ingot_checksum(saved + from, size - from);
  bool is_used = use(pack, restore, saved, size);
  free(saved);
  return is_used;
}

// Its arguments are an embedding model's pack and a reranker's.
static bool fuzz_embedding(const char *data, size_t size) {
  static ingot_pack *packs[2];
  bool is_answered = false;
  for (size_t i = 0; i < COUNT_OF(packs); i++) {
    EXPECT(packs[i] || !ingot_pack_open(fuzz_arguments[i], NULL, &packs[i], NULL));
    is_answered |= use(packs[i], embed, data, size);
  }
  return is_answered;
}

const FuzzTarget FUZZ_TARGETS[] = {
    {"pack", fuzz_pack}, {"saved_state", fuzz_saved_state}, {"embedding", fuzz_embedding}, {0}};
