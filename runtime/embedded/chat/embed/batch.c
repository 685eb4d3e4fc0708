#include "runtime/embedded/chat/embed/batch.h"

#include "runtime/embedded/chat/completion/emit.h"
#include "runtime/embedded/chat/reply/settings.h"
#include "runtime/embedded/core/support.h"

#include <math.h>

static Ids read_ids(Batch *batch, const char *key) {
  Ids ids = {0};
  Value list = typed_member(&batch->vm, batch->settings, key, VALUE_LIST);
  ids.ids = append_tokens(&batch->vm, batch->pack, list, NULL, &ids.count);
  return ids;
}

void batch_open(Batch *batch, ingot_session *session, bool reranks) {
  const ingot_session_info *described = ingot_session_describe(session);
  const ingot_pack *pack = ingot_model_describe(described->model)->pack;
  const ingot_pack_info *info = ingot_pack_describe(pack);
  *batch = (Batch){vm_start(&(ingot_chat_request){0}, info->allocator, &batch->error), .session = session,
                   .pack = pack, .width = info->embedding_size, .context = described->context};
  Vm *vm = &batch->vm;
  if (!info->embedding_size || info->reranks != reranks) {
    vm_fail(vm, INGOT_ERROR_UNSUPPORTED, "the pack is %s, so it %s", pack_kind(info),
            reranks ? "cannot rerank" : "gives no embeddings");
    return;
  }
  const void *section;
  size_t size;
  if (!ingot_pack_section(pack, "EMBD", &section, &size, NULL))
    batch->settings = parse_json(vm, section, size);
  batch->before = read_ids(batch, "before");
  batch->between = read_ids(batch, "between");
  batch->after = read_ids(batch, "after");
  if (batch->settings.type != VALUE_DICT)
    vm_fail(vm, INGOT_ERROR_PACK, "the pack is damaged: its section EMBD is invalid");
}

// A text's edges are the blanks of a reranker's prompt that may share a token with it.
static Ids tokenize(Batch *batch, const char *prompt, const char *edges_key, const char *text, size_t size) {
  Vm scratch = vm_fork(&batch->vm);
  Value edges = member(batch->settings, edges_key);
  Buffer whole = {0};
  buffer_add_text(&scratch, &whole, prompt);
  buffer_add_text(&scratch, &whole, utf8_of(&scratch, member(edges, "open")));
  buffer_add(&scratch, &whole, text, size);
  buffer_add_text(&scratch, &whole, utf8_of(&scratch, member(edges, "close")));
  uint32_t *tokens = NULL;
  size_t count = 0;
  if (!scratch.status)
    scratch.status =
        ingot_tokenize(batch->pack, text_of(&whole), whole.size, &(ingot_span){strlen(prompt), whole.size}, 1,
                       &tokens, &count, scratch.error);
  vm_join(&batch->vm, &scratch);
  size_t kept = smaller(count, batch->context); // no more can be used, so the rest are only counted
  uint32_t *ids = vm_allocate(&batch->vm, kept + 1, sizeof *ids);
  if (ids && kept) memcpy(ids, tokens, kept * sizeof *ids);
  ingot_tokens_free(batch->pack, tokens);
  return (Ids){ids, count};
}

static void choose_prompt(Batch *batch, const char *name) {
  Vm *vm = &batch->vm;
  blame(vm, "prompt_name");
  if (!name) name = utf8_of(vm, member(batch->settings, "default_prompt"));
  Value prompts = typed_member(vm, batch->settings, "prompts", VALUE_DICT), chosen = value_undefined();
  Buffer names = {0};
  for (uint32_t i = 0; i < prompts.count; i += 2) {
    const char *own = utf8_of(vm, prompts.items[i]);
    if (!strcmp(own, name)) chosen = prompts.items[i + 1];
    emit(vm, &names, i ? ", %s" : "%s", own);
  }
  if (*name && !is_given(chosen))
    vm_reject(vm, "the pack has no prompt \"%.60s\"; it has %s", name, names.size ? names.bytes : "none");
  batch->prompt = utf8_of(vm, chosen);
}

void batch_prepare(Batch *batch, const ingot_embed_request *request, size_t query_size, float *vectors) {
  Vm *vm = &batch->vm;
  blame(vm, "dimensions");
  if (request->dimensions > batch->width)
    vm_reject(vm, "the model's vectors have only %u dimensions, not %u", batch->width, request->dimensions);
  if (request->dimensions) batch->width = request->dimensions;
  batch->truncates = request->truncate;
  choose_prompt(batch, request->prompt_name);
  vm_allow(vm, UINT32_MAX); // the number of texts and the context bound the memory
  blame(vm, "query");
  if (request->query && valid_utf8_size(request->query, query_size) < query_size)
    vm_reject(vm, "the query is not valid UTF-8");
  if (request->query)
    batch->query = tokenize(batch, batch->prompt, "query_edges", request->query, query_size);
  batch->inputs = vm_allocate(vm, request->count + 1, sizeof *batch->inputs);
  batch->vectors =
      vectors ? vectors : vm_allocate(vm, (uint64_t)request->count * batch->width, sizeof(float));
}

// Whether `count` tokens are to be cut, to fit with those `around` them. Otherwise they fit, or the batch has
// failed.
static bool must_cut(Batch *batch, size_t count, size_t around) {
  if (count + around <= batch->context) return false;
  if (!batch->truncates || around >= batch->context)
    vm_fail(&batch->vm, INGOT_ERROR_CONTEXT,
            "text %zu has %zu tokens%s, but the model takes %u; shorten it, or ask for truncation",
            batch->count, count + around, batch->query.ids ? " with the query" : "", batch->context);
  return !batch->vm.status;
}

static void add_input(Batch *batch, ingot_embed_input input) {
  if (!input.count) vm_reject(&batch->vm, "text %zu has no tokens", batch->count);
  if (batch->vm.status) return;
  batch->inputs[batch->count++] = input;
  batch->token_count += input.count;
}

void batch_add_tokens(Batch *batch, Ids tokens) {
  add_input(batch, (ingot_embed_input){tokens.ids,
                                       must_cut(batch, tokens.count, 0) ? batch->context : tokens.count});
}

// As the `tokenizers` library does it: the longer of a pair is cut first, down to half of the room.
static void cut_pair(Ids *query, Ids *text, size_t room) {
  Ids *shorter = query->count > text->count ? text : query, *longer = shorter == text ? query : text;
  shorter->count = smaller(shorter->count, room / 2);
  longer->count = room - shorter->count;
}

// A text that was cut to `kept` tokens before `end` has lost its closing edge, which is the prompt's.
static void restore_edge(Batch *batch, const char *edges_key, uint32_t *end, size_t kept) {
  const char *close = utf8_of(&batch->vm, member(member(batch->settings, edges_key), "close"));
  Ids edge = tokenize(batch, "", "", close, strlen(close));
  size_t count = smaller(edge.count, kept);
  if (edge.ids) memcpy(end - count, edge.ids, count * sizeof *end);
}

void batch_add_text(Batch *batch, const char *text, size_t size) {
  Vm *vm = &batch->vm;
  if (valid_utf8_size(text, size) < size) vm_reject(vm, "text %zu is not valid UTF-8", batch->count);
  Ids query = batch->query, own = tokenize(batch, query.ids ? "" : batch->prompt, "text_edges", text, size);
  size_t around = batch->before.count + batch->between.count + batch->after.count;
  size_t uncut = own.count;
  if (must_cut(batch, query.count + own.count, around)) cut_pair(&query, &own, batch->context - around);
  uint32_t *tokens = vm_allocate(vm, around + query.count + own.count + 1, sizeof *tokens);
  if (!tokens) return;
  const Ids parts[] = {batch->before, query, batch->between, own, batch->after};
  ingot_embed_input input = {tokens};
  for (const Ids *part = parts; part < parts + COUNT_OF(parts); input.count += part++->count)
    if (part->ids) memcpy(tokens + input.count, part->ids, part->count * sizeof *tokens);
  if (query.count < batch->query.count)
    restore_edge(batch, "query_edges", tokens + batch->before.count + query.count, query.count);
  if (own.count < uncut)
    restore_edge(batch, "text_edges", tokens + input.count - batch->after.count, own.count);
  if (query.ids && value_is_true(member(batch->settings, "segments")))
    input.second_segment = input.count - own.count - batch->after.count;
  add_input(batch, input);
}

static void normalize(float *vector, size_t width) {
  double squares = 0;
  for (size_t i = 0; i < width; i++) squares += (double)vector[i] * vector[i];
  float scale = squares > 0 ? (float)(1 / sqrt(squares)) : 0;
  for (size_t i = 0; i < width; i++) vector[i] *= scale;
}

ingot_status batch_step(Batch *batch, bool wait, ingot_error *error) {
  if (!batch->running)
    TRY(ingot_session_embed(batch->session, batch->inputs + batch->done, batch->count - batch->done, wait,
                            &batch->running, error));
  if (!batch->running) return INGOT_OK;
  const float *vectors;
  TRY(ingot_session_poll_embeddings(batch->session, wait, &vectors, error));
  size_t whole = ingot_pack_describe(batch->pack)->embedding_size;
  bool rescales = batch->width < whole && value_is_true(member(batch->settings, "normalized"));
  for (; vectors && batch->running; batch->running--, vectors += whole) {
    float *vector =
        memcpy(batch->vectors + batch->done++ * batch->width, vectors, batch->width * sizeof *vector);
    if (rescales) normalize(vector, batch->width);
  }
  return INGOT_OK;
}

ingot_status batch_status(const Batch *batch, ingot_error *error) {
  if (batch->vm.status && error) *error = batch->error;
  return batch->vm.status;
}

ingot_status ingot_embed(ingot_session *session, const ingot_embed_request *request, float *vectors,
                         size_t *token_count, ingot_error *error) {
  ingot_embed_request own = {0};
  TRY(ingot_adopt(&own, sizeof own, request, error));
  bool is_whole = session && request && (!own.count || (vectors && own.texts));
  for (size_t i = 0; is_whole && i < own.count; i++) is_whole = own.texts[i];
  if (!is_whole) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument or a text is NULL");
  Batch batch;
  batch_open(&batch, session, own.query != NULL);
  batch_prepare(&batch, &own, own.query ? strlen(own.query) : 0, vectors);
  for (size_t i = 0; i < own.count && !batch.vm.status; i++)
    batch_add_text(&batch, own.texts[i], own.text_sizes ? own.text_sizes[i] : strlen(own.texts[i]));
  ingot_status status = batch_status(&batch, error);
  while (!status && batch.done < batch.count) status = batch_step(&batch, true, error);
  if (token_count) *token_count = batch.token_count;
  vm_finish(&batch.vm);
  return status;
}
