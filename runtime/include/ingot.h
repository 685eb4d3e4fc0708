// Ingot's runtime: opens a pack and runs it on the GPU. docs/guide/apps.md is the guide.
//
// A pack is a file's description, a model is a pack's weights on a device, and a session is one stream of
// text through a model. Each must outlive those made from it. Any number of threads may share a pack or a
// model; a session belongs to one thread at a time.
//
// Structs that begin with `size` grow at their ends. In those that you fill in, set it to the struct's sizeof
// and leave unused members zero; NULL in place of options selects every default.
#ifndef INGOT_H
#define INGOT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(_WIN32)
#define INGOT_API __attribute__((visibility("default")))
#else
#define INGOT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  INGOT_OK = 0,
  INGOT_ERROR_ARGUMENT = 1,    // the call itself is wrong
  INGOT_ERROR_IO = 2,          // the pack could not be read
  INGOT_ERROR_PACK = 3,        // the pack is damaged, or is not a pack
  INGOT_ERROR_UNSUPPORTED = 4, // the pack needs a newer runtime, or lacks the part that was asked for
  INGOT_ERROR_MEMORY = 5,      // host or GPU memory ran out
  INGOT_ERROR_DEVICE = 6,      // no device can run the pack, or its driver failed
  INGOT_ERROR_DEVICE_LOST = 7, // the GPU was reset or removed: free the model and load it again
  INGOT_ERROR_CONTEXT = 8,     // the tokens do not fit the session's context
  INGOT_ERROR_NOT_FINITE = 9,  // the model's output was NaN or infinite
  INGOT_ERROR_CANCELLED = 10,  // the progress callback ended a load
  INGOT_ERROR_REPLY = 11,      // the model's reply does not have the form that the request demands
} ingot_status;

// Receives the cause of a failure. Every function accepts NULL in its place.
typedef struct {
  char message[512];
} ingot_error;

// Host memory, with realloc's contract; a size of 0 frees. A NULL function selects the C library.
typedef struct {
  void *(*reallocate)(void *user, void *block, size_t size);
  void *user;
} ingot_allocator;

typedef enum {
  INGOT_LOG_NOTICE = 1,  // the user should know: there is no GPU, or a driver misbehaved
  INGOT_LOG_VERBOSE = 2, // choices made, and the time that each phase took
} ingot_log_level;

// The library's version, such as "0.1.0".
INGOT_API const char *ingot_version(void);

// Packs

// A pack's description, tokenizer and template. It needs no GPU.
typedef struct ingot_pack ingot_pack;

// The callbacks serve the pack's models and sessions too, always on the thread that called the library.
typedef struct {
  size_t size;
  ingot_allocator allocator;
  void (*log)(void *user, ingot_log_level level, const char *message);
  void *user;
} ingot_pack_options;

// Reads exactly `size` bytes, or returns false. Loading a model calls it from several threads at once.
typedef bool ingot_read_function(void *user, uint64_t offset, void *destination, size_t size);

// Each checks everything but the weights, which are checked as a model loads. The source must stay readable
// until the pack is closed. Paths are UTF-8, on Windows too.
INGOT_API ingot_status ingot_pack_open(const char *path, const ingot_pack_options *options, ingot_pack **pack,
                                       ingot_error *error);
INGOT_API ingot_status ingot_pack_open_memory(const void *data, size_t size,
                                              const ingot_pack_options *options, ingot_pack **pack,
                                              ingot_error *error);
INGOT_API ingot_status ingot_pack_open_reader(ingot_read_function *read, void *user, uint64_t size,
                                              const ingot_pack_options *options, ingot_pack **pack,
                                              ingot_error *error);

// The pack is `size` bytes at `offset` of a regular file, such as an archive; a size of 0 reaches to the end.
// The descriptor stays yours: its position does not move, and you may close it at once.
INGOT_API ingot_status ingot_pack_open_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                                  const ingot_pack_options *options, ingot_pack **pack,
                                                  ingot_error *error);

// Like every function that frees, it accepts NULL.
INGOT_API void ingot_pack_close(ingot_pack *pack);

// This and the other descriptions belong to their object, and last as long as it does. No text is NULL.
typedef struct {
  size_t size;
  const char *name, *model_type, *quantization, *compiler_version;
  uint64_t file_size;
  uint32_t format_version;
  uint32_t vocabulary_size; // logits in a row
  uint32_t context, prefill_chunk;
  const uint32_t *stop_tokens;
  size_t stop_token_count;
  const char *const *stop_strings;
  size_t stop_string_count;
  const uint32_t *raw_prefix; // ids to put before a prompt that skips the chat template
  size_t raw_prefix_count;
  ingot_allocator allocator;
  bool has_tokenizer, has_template;
  uint64_t drafter_bytes;  // of a drafter's weights, which ingot_variant_info leaves out; 0 if there is none
  uint32_t max_context;    // the longest that can be asked for; `context` is the default
  uint32_t embedding_size; // numbers that it gives for each text; 0 for a model that generates text
  bool reranks;            // it gives one, a score for a query and a text
} ingot_pack_info;

INGOT_API const ingot_pack_info *ingot_pack_describe(const ingot_pack *pack);

// One way to run the model. It takes weight_bytes of GPU memory, and each session takes
// session_bytes + bytes_per_position * context more.
typedef struct {
  size_t size;
  const char *name;
  uint64_t weight_bytes, session_bytes, bytes_per_position;
} ingot_variant_info;

// The variants, best first; NULL past the last.
INGOT_API const ingot_variant_info *ingot_pack_variant(const ingot_pack *pack, size_t index);

// For libraries built on this one: the checked bytes of a section other than the weights, such as "TMPL".
// They are 8-byte aligned and belong to the pack. Fails with INGOT_ERROR_UNSUPPORTED if there is none.
INGOT_API ingot_status ingot_pack_section(const ingot_pack *pack, const char *tag, const void **data,
                                          size_t *size, ingot_error *error);

// For libraries built on this one: keeps `data` until the pack is closed, and then gives it to `release`.
// Each such function has one place, and the first data offered for it stays there. Returns what the place
// holds, which is NULL if it is empty or memory ran out. With NULL for `data` it only looks.
INGOT_API void *ingot_pack_attach(const ingot_pack *pack, void (*release)(void *data), void *data);

// Text

// Bytes `start` up to `end` of a text.
typedef struct {
  size_t start, end;
} ingot_span;

// Turns UTF-8 text into ids, adding none of its own. Added tokens such as <|im_end|> are recognized, except
// where they touch one of the `plain` spans, which are in rising order; there, only the ordinary words
// that a fine-tune added are. Free `*tokens` with ingot_tokens_free.
INGOT_API ingot_status ingot_tokenize(const ingot_pack *pack, const char *text, size_t size,
                                      const ingot_span *plain, size_t plain_count, uint32_t **tokens,
                                      size_t *count, ingot_error *error);
INGOT_API void ingot_tokens_free(const ingot_pack *pack, uint32_t *tokens);

// A token's bytes, which have no NUL and need not be whole characters; NULL if the id has no token.
INGOT_API const char *ingot_token_bytes(const ingot_pack *pack, uint32_t token, size_t *size);

// Whether the tokenizer adds the token to its learnt vocabulary, as it does <|im_end|> and <think>.
INGOT_API bool ingot_token_is_control(const ingot_pack *pack, uint32_t token);

// Whether it is also marked as no part of any text, so that transformers' skip_special_tokens leaves it out.
INGOT_API bool ingot_token_is_special(const ingot_pack *pack, uint32_t token);

// Devices and models

typedef enum {
  INGOT_DEVICE_OTHER = 0,
  INGOT_DEVICE_INTEGRATED = 1,
  INGOT_DEVICE_DISCRETE = 2,
  INGOT_DEVICE_VIRTUAL = 3,
  INGOT_DEVICE_CPU = 4,
} ingot_device_type;

typedef struct {
  size_t size;
  const char *name, *driver, *api;
  uint64_t memory_bytes;
  uint32_t index;
  ingot_device_type type;
  uint32_t subgroup_size;
} ingot_device_info;

// Calls `visit` for each device, best first. The description lasts for that call.
INGOT_API ingot_status ingot_list_devices(void (*visit)(void *user, const ingot_device_info *device),
                                          void *user, ingot_error *error);

typedef struct ingot_model ingot_model;

typedef struct {
  size_t size;
  const char *device;  // an index or part of a name; by default the best GPU, or the CPU if there is none
  const char *variant; // a name, or else the start of one; by default any
  uint32_t context;    // of sessions that do not choose their own; up to the pack's max_context
  uint32_t threads;    // the most that a load may use; with 1, it starts none
  bool (*progress)(void *user, uint64_t bytes_done, uint64_t bytes_total); // false cancels the load
  void *user;
  const struct ingot_vulkan_device *vulkan; // the app's own, in place of `device`; see ingot_vulkan.h
  bool drafter; // loads the pack's drafter too, if it has one; requests then use it by default
  // Compiled kernels, for drivers that keep none themselves. A load that compiled some gives `save_pipelines`
  // bytes for the next load's `pipeline_cache`. Those of another pack or driver, or damaged ones, are
  // ignored.
  const void *pipeline_cache;
  size_t pipeline_cache_size;
  void (*save_pipelines)(void *user, const void *data, size_t size);
} ingot_model_options;

// Loads the first variant that the device supports, has memory for (with one session) and passes its
// self-test.
INGOT_API ingot_status ingot_model_load(const ingot_pack *pack, const ingot_model_options *options,
                                        ingot_model **model, ingot_error *error);
INGOT_API void ingot_model_free(ingot_model *model);

typedef struct {
  size_t size;
  const ingot_pack *pack;
  const ingot_device_info *device;
  const ingot_variant_info *variant;
  uint32_t context;
  uint32_t score_rows; // tokens that ingot_session_score takes in one step; 0 if it cannot
  bool has_drafter;    // it was loaded, and `variant` counts its memory
} ingot_model_info;

INGOT_API const ingot_model_info *ingot_model_describe(const ingot_model *model);

// Sessions

typedef struct ingot_session ingot_session;

typedef struct {
  size_t size;
  uint32_t context; // positions that it can remember, up to the pack's max_context; by default the model's
} ingot_session_options;

// Bytes of GPU memory that such a session takes.
INGOT_API uint64_t ingot_session_cost(const ingot_model *model, const ingot_session_options *options);

INGOT_API ingot_status ingot_session_create(ingot_model *model, const ingot_session_options *options,
                                            ingot_session **session, ingot_error *error);
INGOT_API void ingot_session_free(ingot_session *session);

typedef struct {
  size_t size;
  const ingot_model *model;
  uint32_t context;
} ingot_session_info;

INGOT_API const ingot_session_info *ingot_session_describe(const ingot_session *session);

// Ends any reply and forgets the cached tokens. Never needed for correctness.
INGOT_API void ingot_session_reset(ingot_session *session);

// Between replies, writes the cached tokens and their state to `data`, and their size to `size`. If `data` is
// NULL, it gives only the size.
INGOT_API ingot_status ingot_session_save(ingot_session *session, void *data, size_t capacity, size_t *size,
                                          ingot_error *error);

// Ends any reply and replaces the cache with a saved one, so that a prompt which starts with its tokens need
// not read them. State that is damaged, too long, or from another pack or variant is refused, and changes
// nothing.
INGOT_API ingot_status ingot_session_restore(ingot_session *session, const void *data, size_t size,
                                             ingot_error *error);

// Batches

// Sessions that decode together, which gives several times the tokens a second that taking turns does. They
// also share their caches: a reply starts from the longest prefix that any of them has in its cache_scope.
// One thread at a time uses a batch and its sessions.
typedef struct ingot_batch ingot_batch;

enum { INGOT_MAX_BATCH_SESSIONS = 256 };

typedef struct {
  size_t size;
  uint32_t context;  // of each session; by default the model's
  uint32_t sessions; // by default what half of the free memory holds, up to 32 on a discrete GPU, else 4
} ingot_batch_options;

INGOT_API ingot_status ingot_batch_create(ingot_model *model, const ingot_batch_options *options,
                                          ingot_batch **batch, ingot_error *error);
INGOT_API void ingot_batch_free(ingot_batch *batch);

// NULL past the last. The batch owns its sessions.
INGOT_API ingot_session *ingot_batch_session(const ingot_batch *batch, size_t index);

// Poll each session that has a reply, without waiting, until it is pending; then call this, and repeat. It
// submits their next tokens as one step. `wait` gives the GPU a moment to finish something.
INGOT_API ingot_status ingot_batch_step(ingot_batch *batch, bool wait, ingot_error *error);

// Generation

typedef struct {
  uint32_t token;
  float bias; // added to the token's logit; -INFINITY bans it
} ingot_logit_bias;

// The question of which tokens may come next, and its answer.
typedef struct {
  size_t size;
  const uint32_t *tokens; // the reply so far
  size_t count;
  uint32_t *allowed;  // vocabulary_size bits, all clear: bit t % 32 of word t / 32 allows token t
  bool applies;       // set it to keep to `allowed`; left false, any token may come
  size_t draft_count; // how many of the last `tokens` are only drafts; 0 unless the request allows them
} ingot_mask;

// A poll calls this once for each token, after the event of the token before. A failure ends the reply, and
// is the poll's. It must not use the session, except to cancel.
//
// With `mask_takes_drafts`, a call whose mask applies may be followed by calls about 1, 2, 3... drafts. Those
// must change no state. Their answers are guesses: a wrong one costs time, and never changes the reply.
typedef ingot_status ingot_mask_function(void *user, ingot_mask *mask, ingot_error *error);

enum { INGOT_MAX_TOP_LOGPROBS = 20 };

// Speculative decoding drafts several tokens, and keeps those that the model would have chosen anyway.
typedef enum {
  INGOT_SPECULATE_AUTO = 0, // DRAFT if the model has a drafter, and otherwise OFF
  INGOT_SPECULATE_OFF = 1,
  INGOT_SPECULATE_NGRAM = 2, // drafts are copied from the prompt and the reply so far
  INGOT_SPECULATE_DRAFT = 3, // they come from the model's drafter
} ingot_speculation;

// Start from ingot_request_init. Of what it points to, only `mask_user` is needed after the call that takes
// it.
typedef struct { // NOLINT(*.Padding): it grows only at its end
  size_t size;
  const uint32_t *prompt; // all of it: the session skips the part that it has cached
  size_t prompt_count;
  uint64_t seed;       // the same seed and prompt give the same reply
  uint32_t max_tokens; // by default no limit; 0 only fills the cache
  float temperature;   // 0 is greedy
  float top_p;         // 1 is off
  uint32_t top_k;      // 0 is off
  float min_p;         // 0 is off
  // Off at 0, 0 and 1. The first two count the tokens of this reply, and the third those of the prompt too.
  float presence_penalty, frequency_penalty, repetition_penalty;
  const ingot_logit_bias *biases;
  size_t bias_count;
  const uint32_t *stop_tokens; // these and the strings add to the pack's own
  size_t stop_token_count;
  const char *const *stop_strings;
  size_t stop_string_count;
  bool ignore_stop; // leaves out the pack's own
  bool logits;      // delivers each token's logits, which is slower
  ingot_mask_function *mask;
  void *mask_user;
  uint32_t top_logprobs; // how many of the likeliest tokens come with `logprobs`
  bool logprobs;         // delivers each token's log probability, which is as slow as `logits`
  ingot_speculation speculation;
  bool never_back_off;    // speculates even where that is slower, so that timing decides nothing
  bool mask_takes_drafts; // see ingot_mask_function; without it, masked tokens come one at a time
  // How many of the prompt's last tokens come with their log probabilities, as PROMPT_TOKEN events. The very
  // first has none, so SIZE_MAX asks for all the others. They are read several times slower, and never
  // cached.
  size_t prompt_logprobs;
  uint64_t cache_scope; // tokens that were cached under another number are not reused
} ingot_request;

// Fills in the pack's defaults. `size` is sizeof(ingot_request).
INGOT_API void ingot_request_init(ingot_request *request, size_t size, const ingot_pack *pack);

typedef enum {
  INGOT_EVENT_PENDING = 0, // the GPU is busy; only from a poll that does not wait
  INGOT_EVENT_PROMPT = 1,  // more of the prompt has been read
  INGOT_EVENT_TOKEN = 2,
  INGOT_EVENT_DONE = 3,
  INGOT_EVENT_PROMPT_TOKEN = 4, // see `prompt_logprobs`; it has `token`, `logprob` and `top_logprobs`
} ingot_event_type;

typedef enum {
  INGOT_FINISH_NONE = 0,
  INGOT_FINISH_STOP = 1,   // a stop token or string
  INGOT_FINISH_LENGTH = 2, // max_tokens, or the context is full
  INGOT_FINISH_CANCELLED = 3,
  INGOT_FINISH_TOOL_CALLS = 4, // only from libingot_chat: the reply stopped, and calls tools
} ingot_finish_reason;

// The natural logarithm of a probability under the model's own logits: before bias, penalties, mask and
// temperature.
typedef struct {
  uint32_t token;
  float logprob;
} ingot_logprob;

// Valid until the next call on its session. Ignore types that you do not know.
typedef struct {
  size_t size;
  ingot_event_type type;
  ingot_finish_reason finish_reason; // DONE
  // What the event adds to the reply: whole UTF-8 characters and then a NUL. It is often empty, can come with
  // DONE, and never holds a stop token or string.
  const char *text;
  size_t text_size;
  const float *logits; // TOKEN, if requested: the model's own, before bias and penalties
  uint32_t token;      // TOKEN; a stop token is delivered too
  uint32_t generated;  // tokens so far
  uint32_t prompt_count, prompt_cached, prompt_done;
  const ingot_logprob *top_logprobs; // TOKEN, if requested: the likeliest first
  uint32_t top_logprob_count;
  float logprob;              // TOKEN, if requested: that of `token`
  uint32_t drafted, accepted; // so far: drafts that were checked, and those that joined the reply
  uint32_t passes;            // of the model, that gave the `generated` tokens
} ingot_event;

// Generates a reply, and gives each event to `receive`, which returns false to cancel. DONE comes last.
INGOT_API ingot_status ingot_generate(ingot_session *session, const ingot_request *request,
                                      bool (*receive)(void *user, const ingot_event *event), void *user,
                                      ingot_error *error);

// The same in steps: start, which ends any earlier reply, then poll until DONE or a failure. Only a poll with
// `wait` blocks.
INGOT_API ingot_status ingot_session_start(ingot_session *session, const ingot_request *request,
                                           ingot_error *error);
INGOT_API ingot_status ingot_session_poll(ingot_session *session, bool wait, const ingot_event **event,
                                          ingot_error *error);

// Rations the GPU, for an app that draws with it too. With a budget, of up to 1 second, the session holds its
// work back until a step or a call that blocks. 0, the default, lifts it. It may change at any time.
INGOT_API ingot_status ingot_session_set_budget(ingot_session *session, double seconds, ingot_error *error);

// Call it once a frame, after polling. It gives the GPU as much of the held work as should fit the budget,
// and at least one dispatch; or nothing, if the last step's is still running. It never blocks. A failure ends
// the reply.
INGOT_API ingot_status ingot_session_step(ingot_session *session, ingot_error *error);

// Ends the present reply soon, with INGOT_FINISH_CANCELLED. Safe from any thread and from a signal handler.
INGOT_API void ingot_session_cancel(ingot_session *session);

// Reads `count` tokens, skipping what is cached, and stores the logits that follow each of the last `rows` of
// them in `logits`: [rows][vocabulary_size], or NULL to discard them. Ends any reply, and blocks.
INGOT_API ingot_status ingot_session_score(ingot_session *session, const uint32_t *tokens, size_t count,
                                           size_t rows, float *logits, ingot_error *error);

// Embeddings. ingot_embed.h takes texts, and is the usual way to these.

typedef struct {
  const uint32_t *tokens; // all of them, with those that the tokenizer puts around a text
  size_t count;
  size_t second_segment; // where the second text of a pair starts, for a model that has segments; or 0
} ingot_embed_input;

// Starts a pass over as many of the first inputs as one holds, and says how many that is. An earlier pass is
// given up. Without `wait`, it takes none while that is still running.
INGOT_API ingot_status ingot_session_embed(ingot_session *session, const ingot_embed_input *inputs,
                                           size_t count, bool wait, size_t *taken, ingot_error *error);

// Gives the pass's output, [taken][embedding_size], which lasts until the next pass starts. Without `wait`,
// it gives NULL while the GPU is busy.
INGOT_API ingot_status ingot_session_poll_embeddings(ingot_session *session, bool wait, const float **vectors,
                                                     ingot_error *error);

// Profiling

typedef struct {
  size_t size;
  const char *name;
  const char *role;        // "prefill", "pick", "decode", "score", "verify", "peak", "embed", or a drafter's
  uint32_t rows;           // the most tokens that it takes
  uint32_t position_limit; // it runs only at positions under this; 0 is no limit
} ingot_program_info;

// The loaded variant's programs; NULL past the last.
INGOT_API const ingot_program_info *ingot_model_program(const ingot_model *model, size_t index);

typedef struct {
  size_t size;
  const char *kernel;
  double seconds, bytes, flops;
} ingot_dispatch_info;

// Runs a program once on made-up tokens at `position`, and calls `visit` for each dispatch in order. Ends any
// reply, empties the cache, and blocks. An embedding model's pass is filled with texts that end at
// `position`.
INGOT_API ingot_status ingot_session_profile(ingot_session *session, size_t program, uint32_t position,
                                             void (*visit)(void *user, const ingot_dispatch_info *dispatch),
                                             void *user, ingot_error *error);

#ifdef __cplusplus
}
#endif

#endif
