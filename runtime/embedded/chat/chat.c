// Each turn renders the whole conversation again, and the session skips the part that it has cached. So the
// history alone decides a reply.
#include "runtime/embedded/chat/history.h"
#include "runtime/embedded/chat/reply/reply.h"
#include "runtime/embedded/chat/template/messages.h"
#include "runtime/embedded/core/support.h"

enum { REPLY_SHARE = 4 }; // dropping exchanges frees at most 1 part in this many of the context for the reply

struct ingot_chat {
  const ingot_pack *pack;
  ingot_session *session;
  ingot_chat_options options;
  History history;
  ingot_chat_info info;
  ingot_reply *reply;
  uint32_t dropped; // messages that `reply` leaves out
};

static Vm start_vm(const ingot_chat *chat, ingot_error *error) {
  return vm_start(&(ingot_chat_request){0}, ingot_pack_describe(chat->pack)->allocator, error);
}

static void describe(ingot_chat *chat, size_t dropped) {
  chat->info = (ingot_chat_info){sizeof chat->info, .message_count = chat->history.count, .dropped = dropped};
  chat->info.messages = history_messages(&chat->history, &chat->info.messages_size);
}

// Finishes the Vm.
static ingot_status replace_history(ingot_chat *chat, Vm *vm, Value messages, size_t dropped) {
  history_set(vm, &chat->history, messages);
  if (!vm->status) describe(chat, dropped);
  vm_finish(vm);
  return vm->status;
}

static void end_reply(ingot_chat *chat) {
  ingot_reply_free(chat->reply);
  chat->reply = NULL;
}

ingot_status ingot_chat_create(ingot_session *session, const ingot_chat_options *options, ingot_chat **chat,
                               ingot_error *error) {
  if (chat) *chat = NULL;
  if (!session || !chat) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  ingot_chat own = {ingot_model_describe(ingot_session_describe(session)->model)->pack, session};
  TRY(ingot_adopt(&own.options, sizeof own.options, options, error));
  if (own.options.overflow != INGOT_OVERFLOW_ERROR && own.options.overflow != INGOT_OVERFLOW_DROP_OLDEST)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "overflow policy %d is not known",
                      (int)own.options.overflow);
  Vm vm = start_vm(&own, error);
  TRY(replace_history(&own, &vm, (Value){VALUE_LIST}, 0));
  *chat = ingot_allocate(&vm.allocator, 1, sizeof own);
  if (*chat)
    **chat = own;
  else
    history_free(&own.history, &vm.allocator);
  return *chat ? INGOT_OK : out_of_memory(error);
}

void ingot_chat_free(ingot_chat *chat) {
  if (!chat) return;
  const ingot_allocator *allocator = &ingot_pack_describe(chat->pack)->allocator;
  end_reply(chat);
  history_free(&chat->history, allocator);
  ingot_release(allocator, chat);
}

static void push_messages(Vm *vm, Value messages, uint32_t begin, uint32_t end) {
  for (uint32_t i = begin; i < end; i++) vm_push(vm, messages.items[i]);
}

// A message that was continued, and the reply that went on with it.
static Value joined_messages(Vm *vm, Value start, Value rest) {
  static const char FIELDS[][18] = {"content", "reasoning_content"};
  start = messages_prepare(vm, list_of(vm, start));
  for (size_t i = 0; i < COUNT_OF(FIELDS) && !vm->status; i++) {
    Value before = member(*start.items, FIELDS[i]);
    if (before.type != VALUE_STRING) continue;
    Writer out = {0};
    write_string(vm, &out, before);
    write_string(vm, &out, member(rest, FIELDS[i]));
    put_member(vm, &rest, FIELDS[i], written_string(vm, &out));
  }
  return rest;
}

static ingot_status remember_reply(void *owner, ingot_error *error) {
  ingot_chat *chat = owner;
  const ingot_reply *reply = chat->reply;
  const ingot_reply_info *info = &reply->info;
  if (info->finish_reason == INGOT_FINISH_CANCELLED && !info->content_size && !info->call_count)
    return INGOT_OK;
  Vm vm = vm_fork(&reply->vm);
  vm.error = error;
  vm_allow(&vm, reply->parser.text.size);
  Value message = reply_as_message(&vm, reply);
  uint32_t count = reply->messages.count;
  if (reply->settings.continued) message = joined_messages(&vm, reply->messages.items[--count], message);
  push_messages(&vm, reply->messages, 0, count);
  vm_push(&vm, message);
  return replace_history(chat, &vm, vm_collect(&vm, VALUE_LIST, 0), chat->dropped);
}

static Value without_range(Vm *vm, Value messages, uint32_t begin, uint32_t end) {
  uint32_t base = vm->height;
  push_messages(vm, messages, 0, begin);
  push_messages(vm, messages, end, messages.count);
  return vm_collect(vm, VALUE_LIST, base);
}

// A prompt that is too long to count is no failure while exchanges can still be dropped.
static bool renders_within(ingot_reply *reply, Value messages, size_t most_tokens) {
  size_t count = reply_render(reply, messages);
  if (reply->vm.status != INGOT_ERROR_CONTEXT) return count <= most_tokens;
  reply->vm.status = INGOT_OK;
  return false;
}

// Leaves out the fewest exchanges that make room for the reply, or else all but the last.
static void drop_oldest(ingot_chat *chat, size_t most_tokens) {
  ingot_reply *reply = chat->reply;
  Vm *vm = &reply->vm;
  Value all = reply->messages;
  uint32_t *starts = vm_allocate(vm, all.count, sizeof *starts), count = 0;
  for (uint32_t i = 0; starts && i < all.count; i++)
    if (begins_exchange(all, i)) starts[count++] = i;
  if (count < 2) return;

  uint32_t least = 1, most = count - 1;
  while (least < most) {
    uint32_t middle = (least + most) / 2;
    if (renders_within(reply, without_range(vm, all, starts[0], starts[middle]), most_tokens))
      most = middle;
    else
      least = middle + 1;
  }
  chat->dropped = starts[least] - starts[0];
  reply->messages = without_range(vm, all, starts[0], starts[least]);
}

static void render_with_history(ingot_chat *chat) {
  ingot_reply *reply = chat->reply;
  Vm *vm = &reply->vm;
  if (!is_given(reply->messages) || reply->settings.n != 1)
    vm_reject(vm, "a chat takes one reply at a time, and no raw prompt");
  Value earlier = history_parse(vm, chat->history.text, chat->history.size);
  uint32_t base = vm->height;
  push_messages(vm, earlier, 0, earlier.count);
  push_messages(vm, reply->messages, 0, reply->messages.count);
  reply->messages = vm_collect(vm, VALUE_LIST, base);

  uint32_t context = ingot_session_describe(chat->session)->context;
  size_t most_tokens = context - smaller(reply->settings.sampling.max_tokens, context / REPLY_SHARE);
  chat->dropped = 0;
  if (chat->options.overflow == INGOT_OVERFLOW_DROP_OLDEST) {
    if (renders_within(reply, reply->messages, most_tokens)) return;
    drop_oldest(chat, most_tokens);
  }
  reply_render(reply, reply->messages);
}

ingot_status ingot_chat_ask(ingot_chat *chat, const ingot_chat_request *request,
                            const ingot_reply_options *options, ingot_reply **reply, ingot_error *error) {
  if (reply) *reply = NULL;
  if (!chat || !reply) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  ingot_reply *opened; // the request may quote the reply before it
  TRY(reply_open(chat->pack, request, options, &opened, error));
  end_reply(chat);
  chat->reply = opened;
  opened->on_done = remember_reply;
  opened->owner = chat;
  chat->info.dropped = 0;
  render_with_history(chat);
  TRY(reply_seal(&chat->reply, error));
  TRY(ingot_reply_start(chat->reply, chat->session, 0, error));
  *reply = chat->reply;
  return INGOT_OK;
}

const ingot_chat_info *ingot_chat_describe(const ingot_chat *chat) { return &chat->info; }

size_t ingot_chat_undo(ingot_chat *chat, size_t count) {
  size_t undone = 0, kept = chat->history.count;
  for (size_t i = kept; i-- && undone < count;) {
    if (!chat->history.entries[i].begins_exchange) continue;
    kept = i;
    undone++;
  }
  end_reply(chat);
  history_truncate(&chat->history, kept);
  describe(chat, 0);
  return undone;
}

const char *ingot_chat_save(const ingot_chat *chat, size_t *size) {
  if (size) *size = chat->history.size;
  return chat->history.text;
}

ingot_status ingot_chat_restore(ingot_chat *chat, const char *data, size_t size, ingot_error *error) {
  if (!chat || !data) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  Vm vm = start_vm(chat, error);
  Value messages = history_parse(&vm, data, size);
  check_roles(&vm, messages);
  messages_prepare(&vm, messages); // for its checks
  TRY(replace_history(chat, &vm, messages, 0));
  end_reply(chat);
  return INGOT_OK;
}
