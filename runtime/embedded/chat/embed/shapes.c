// The JSON of OpenAI's embeddings, and of reranking as Cohere, Jina and llama.cpp share it.
#include "runtime/embedded/chat/completion/emit.h"
#include "runtime/embedded/chat/embed/batch.h"
#include "runtime/embedded/chat/reply/settings.h"
#include "runtime/embedded/chat/request/keys.h"
#include "runtime/embedded/core/support.h"

#include <stdio.h>

enum { MOST_TEXTS = 2048 }; // as OpenAI has it

struct ingot_embedding {
  Batch batch;
  bool reranks, is_base64, returns_documents;
  uint32_t top_n;
  Value documents;
  const char *model;
  Buffer response;
};

// Requests

// 0 if it is absent.
static uint32_t read_count(Vm *vm, Value body, const char *key) {
  Value value = typed_key(vm, body, key, VALUE_INTEGER);
  if (is_given(value) && value.integer < 1) vm_reject(vm, "\"%s\" must be 1 or more", key);
  return is_given(value) ? (uint32_t)smaller(value.integer, (int64_t)INT32_MAX) : 0;
}

// Both have few keys, so any other is more likely a wish that would go unmet than a client's habit.
static void check_keys(Vm *vm, Value body, bool reranks) {
  static const char *const KEYS[][5] = {{"input", "encoding_format", "dimensions", "prompt_name", "user"},
                                        {"query", "documents", "top_n", "return_documents", "user"}};
  for (uint32_t i = 0; i < body.count; i += 2) {
    bool is_known = string_is(body.items[i], "model") || string_is(body.items[i], "truncate");
    for (size_t j = 0; j < COUNT_OF(*KEYS); j++) is_known |= string_is(body.items[i], KEYS[reranks][j]);
    if (is_known) continue;
    const char *key = utf8_of(vm, body.items[i]);
    blame(vm, key);
    vm_fail(vm, INGOT_ERROR_UNSUPPORTED, "the key \"%.60s\" is not supported", key);
  }
}

static Value read_list(Vm *vm, Value body, const char *key) {
  Value list = read_key(vm, body, key);
  bool is_one =
      list.type == VALUE_STRING || (is_array(list) && list.count && list.items->type == VALUE_INTEGER);
  if (is_one) list = list_of(vm, list);
  if (is_array(list) && list.count && list.count <= MOST_TEXTS) return list;
  return vm_reject(vm, "\"%s\" must be a text, or a list of 1 to %d", key, MOST_TEXTS);
}

static Value text_of_item(Value item) { return item.type == VALUE_DICT ? member(item, "text") : item; }

static void add_item(ingot_embedding *e, Value item) {
  Batch *batch = &e->batch;
  Vm *vm = &batch->vm;
  Ids ids = {0};
  if (e->reranks) item = text_of_item(item);
  if (item.type == VALUE_STRING) {
    size_t size;
    const char *text = string_to_utf8(vm, item, &size);
    batch_add_text(batch, text, size);
  } else if (is_array(item) && !e->reranks) {
    ids.ids = append_tokens(vm, batch->pack, item, NULL, &ids.count);
    batch_add_tokens(batch, ids);
  } else {
    vm_reject(vm, "item %zu is not a text", batch->count);
  }
}

static void read_request(ingot_embedding *e, Value body) {
  Vm *vm = &e->batch.vm;
  check_keys(vm, body, e->reranks);
  Value format = typed_key(vm, body, "encoding_format", VALUE_STRING);
  e->is_base64 = string_is(format, "base64");
  if (is_given(format) && !e->is_base64 && !string_is(format, "float"))
    vm_reject(vm, "\"encoding_format\" must be \"float\" or \"base64\"");
  e->top_n = read_count(vm, body, "top_n");
  e->returns_documents = flag_member(vm, body, "return_documents", false);

  ingot_embed_request request = {.dimensions = read_count(vm, body, "dimensions")};
  request.truncate = flag_member(vm, body, "truncate", false);
  Value name = typed_key(vm, body, "prompt_name", VALUE_STRING);
  if (is_given(name)) request.prompt_name = utf8_of(vm, name);
  Value query = typed_key(vm, body, "query", VALUE_STRING);
  size_t query_size = 0;
  if (is_given(query)) request.query = string_to_utf8(vm, query, &query_size);
  if (e->reranks && !is_given(query)) vm_reject(vm, "the request has no \"query\"");
  const char *key = e->reranks ? "documents" : "input";
  e->documents = read_list(vm, body, key);
  request.count = e->documents.count;
  batch_prepare(&e->batch, &request, query_size, NULL);
  blame(vm, key);
  for (size_t i = 0; i < request.count && !vm->status; i++) add_item(e, e->documents.items[i]);
}

ingot_status ingot_embedding_create(ingot_session *session, const ingot_embedding_request *request,
                                    ingot_embedding **embedding, ingot_completion_error *error) {
  ingot_error *cause = error ? &error->cause : NULL;
  if (error) *error->param = '\0';
  if (!session || !request || !embedding)
    return ingot_fail(cause, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  *embedding = NULL;
  ingot_embedding_request own = {0};
  TRY(ingot_adopt(&own, sizeof own, request, cause));
  const ingot_pack_info *info =
      ingot_pack_describe(ingot_model_describe(ingot_session_describe(session)->model)->pack);
  ingot_embedding *e = ingot_allocate(&info->allocator, 1, sizeof *e);
  if (!e) return out_of_memory(cause);
  Vm *vm = &e->batch.vm;
  e->reranks = own.reranks;
  batch_open(&e->batch, session, own.reranks);
  vm_allow(vm, own.json_size);
  e->model = join_texts(vm, own.model ? own.model : info->name, "", "");
  Value body = request_body(vm, &(ingot_chat_request){.json = own.json, .json_size = own.json_size});
  if (!vm->status) read_request(e, keys_flatten(vm, body));
  ingot_status status = batch_status(&e->batch, cause);
  if (status && error && vm->key) (void)snprintf(error->param, sizeof error->param, "%s", vm->key);
  if (status)
    ingot_embedding_free(e);
  else
    *embedding = e;
  return status;
}

void ingot_embedding_free(ingot_embedding *embedding) {
  if (!embedding) return;
  ingot_allocator allocator = embedding->batch.vm.allocator;
  vm_finish(&embedding->batch.vm);
  ingot_release(&allocator, embedding);
}

// Responses

static void add_base64(Vm *vm, Buffer *json, const uint8_t *bytes, size_t size) {
  static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (size_t at = 0; at < size; at += 3) {
    uint32_t bits = 0;
    for (size_t i = 0; i < 3; i++) bits = bits << 8 | (at + i < size ? bytes[at + i] : 0);
    char text[4];
    for (size_t i = 0; i < 4; i++) text[i] = (char)(at + i <= size ? DIGITS[bits >> (18 - 6 * i) & 63] : '=');
    buffer_add(vm, json, text, sizeof text);
  }
}

static void shape_vectors(ingot_embedding *e) {
  Vm *vm = &e->batch.vm;
  Buffer *json = &e->response;
  size_t width = e->batch.width;
  emit(vm, json, "'data':[");
  for (uint32_t i = 0; i < e->batch.count; i++) {
    const float *vector = e->batch.vectors + i * width;
    emit(vm, json, "%s{'object':'embedding','index':%u,'embedding':%s", i ? "," : "", i,
         e->is_base64 ? "\"" : "[");
    if (e->is_base64) add_base64(vm, json, (const uint8_t *)vector, width * sizeof *vector);
    for (size_t j = 0; !e->is_base64 && j < width; j++) emit(vm, json, j ? ",%f" : "%f", (double)vector[j]);
    emit(vm, json, e->is_base64 ? "'}" : "]}");
  }
}

// The best first, and of equals the earliest.
static void shape_ranking(ingot_embedding *e) {
  Vm *vm = &e->batch.vm;
  Buffer *json = &e->response;
  const float *scores = e->batch.vectors;
  uint32_t count = (uint32_t)e->batch.count, *order = vm_allocate(vm, count, sizeof *order);
  for (uint32_t i = 0; order && i < count; i++) {
    uint32_t place = i;
    for (; place && scores[order[place - 1]] < scores[i]; place--) order[place] = order[place - 1];
    order[place] = i;
  }
  emit(vm, json, "'results':[");
  for (uint32_t i = 0; order && i < count && (!e->top_n || i < e->top_n); i++) {
    emit(vm, json, "%s{'index':%u,'relevance_score':%f", i ? "," : "", order[i], (double)scores[order[i]]);
    size_t size;
    if (e->returns_documents) {
      const char *text = string_to_utf8(vm, text_of_item(e->documents.items[order[i]]), &size);
      emit(vm, json, ",'document':{'text':'%t'}", text, size);
    }
    emit(vm, json, "}");
  }
}

ingot_status ingot_embedding_poll(ingot_embedding *embedding, bool wait, const char **json,
                                  ingot_error *error) {
  if (!embedding || !json) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  Batch *batch = &embedding->batch;
  Buffer *response = &embedding->response;
  *json = NULL;
  for (size_t before = SIZE_MAX; batch->done < batch->count && batch->done != before;) {
    before = batch->done;
    TRY(batch_step(batch, wait, error)); // without `wait`, it goes on until the GPU has work
    if (wait) break;
  }
  if (batch->done < batch->count) return INGOT_OK;
  if (!response->size) {
    emit(&batch->vm, response, "{'object':'list','model':'%t',", embedding->model, strlen(embedding->model));
    (embedding->reranks ? shape_ranking : shape_vectors)(embedding);
    uint32_t tokens = (uint32_t)batch->token_count;
    emit(&batch->vm, response, "],'usage':{'prompt_tokens':%u,'total_tokens':%u}}", tokens, tokens);
  }
  TRY(batch_status(batch, error));
  *json = response->bytes;
  return INGOT_OK;
}
