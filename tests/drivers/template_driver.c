// Compiles and runs templates without a pack, so that test_jinja.py can try thousands.
//
// Reads a JSON array of {"template", "request"} and prints an array with an object for each: its "text" and
// the runs of it that are "plain", or else "compile_error" or "error". With "damage": N, it runs N damaged
// copies of the bytecode instead, and counts how they end under "statuses".
#include "compiler/template/jinja.h"
#include "runtime/embedded/chat/template/interpreter.h"
#include "runtime/embedded/chat/template/request.h"
#include "runtime/embedded/chat/template/text.h"

#include <stdlib.h>
#include <string.h>

static const struct tm now = {.tm_year = 125,
                              .tm_mon = 2,
                              .tm_mday = 4,
                              .tm_hour = 17,
                              .tm_min = 6,
                              .tm_sec = 9,
                              .tm_wday = 2,
                              .tm_yday = 62};

static json_t *json_from(Vm *vm, Value string) {
  size_t size = 0;
  const char *text = string_to_utf8(vm, string, &size);
  return json_stringn(text, size);
}

static json_t *plain_runs(Vm *vm, Value text) {
  json_t *runs = json_array();
  for (uint32_t at = 0; at < text.count; at++) {
    uint32_t begin = at;
    while (at < text.count && text.chars[at] & CHAR_PLAIN) at++;
    if (at > begin) json_array_append_new(runs, json_from(vm, string_slice(text, begin, at)));
  }
  return runs;
}

static json_t *render(const Bytes *section, const ingot_chat_request *request) {
  ingot_error error;
  Vm vm = vm_start(request, (ingot_allocator){0}, &error);
  Value text = template_run(&vm, section->items, section->count, request_variables(&vm, request));
  json_t *result = vm.status
                       ? json_pack("{ss}", "error", error.message)
                       : json_pack("{soso}", "text", json_from(&vm, text), "plain", plain_runs(&vm, text));
  vm_finish(&vm);
  return result;
}

static uint32_t draw(uint64_t *state, size_t limit) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)((*state >> 33) % limit);
}

// Mostly makes instructions that look sound, since those get furthest.
static void damage(uint8_t *section, size_t *size, uint32_t instruction_count, uint64_t *state) {
  size_t offset = sizeof(TemplateHeader) + draw(state, instruction_count) * sizeof(TemplateInstruction);
  TemplateInstruction *instruction = (TemplateInstruction *)(section + offset);
  switch (draw(state, 16)) {
  case 0: *size = draw(state, *size + 1); break;
  case 1: section[draw(state, sizeof(TemplateHeader))] = (uint8_t)draw(state, 256); break;
  case 2: section[draw(state, *size + 1)] = (uint8_t)draw(state, 256); break;
  case 3:
  case 4:
  case 5: instruction->opcode = (uint16_t)draw(state, TEMPLATE_BUILTIN + 2); break;
  case 6:
  case 7:
  case 8: *instruction = (TemplateInstruction){TEMPLATE_BUILTIN, 0, draw(state, BUILTIN_COUNT + 1)}; break;
  case 9: instruction->operand = draw(state, instruction_count + 1); break;
  default: instruction->operand = draw(state, BUILTIN_COUNT);
  }
}

static ingot_status run_damaged(const Bytes *section, const ingot_chat_request *request, uint64_t *state) {
  TemplateHeader header;
  memcpy(&header, section->items, sizeof header);
  size_t size = section->count;
  uint8_t *copy = calloc(size + 1, 1);
  memcpy(copy, section->items, size);
  for (uint32_t i = draw(state, 3); i < 3; i++) damage(copy, &size, header.instruction_count, state);
  copy = realloc(copy, size ? size : 1); // a sanitizer then sees any read past the end

  ingot_error error;
  Vm vm = vm_start(request, (ingot_allocator){0}, &error);
  vm.steps_left = vm.memory_left = 1 << 18; // damage often makes endless loops
  template_run(&vm, copy, size, request_variables(&vm, request));
  vm_finish(&vm);
  free(copy);
  return vm.status;
}

static json_t *render_damaged(const Bytes *section, const ingot_chat_request *request, json_int_t rounds) {
  int counts[INGOT_ERROR_MEMORY + 1] = {0};
  uint64_t state = section->count;
  for (json_int_t i = 0; i < rounds; i++) counts[run_damaged(section, request, &state)]++;
  return json_pack("{s{sisisisisi}}", "statuses", "ok", counts[INGOT_OK], "argument",
                   counts[INGOT_ERROR_ARGUMENT], "pack", counts[INGOT_ERROR_PACK], "unsupported",
                   counts[INGOT_ERROR_UNSUPPORTED], "memory", counts[INGOT_ERROR_MEMORY]);
}

static json_t *run_case(const json_t *test) {
  const json_t *body = json_object_get(test, "request");
  ingot_chat_request request = {
      .json = json_string_value(body), .json_size = json_string_length(body), .now = &now};
  JinjaProgram program = {.name = "test", .source = json_string_value(json_object_get(test, "template"))};
  json_int_t rounds = json_integer_value(json_object_get(test, "damage"));
  Arena arena = {0};
  Error error;
  Bytes section;
  json_t *result = NULL;
  if (!jinja_compile(&arena, &program, 1, NULL, &section, &error))
    result = json_pack("{ss}", "compile_error", error.message);
  else
    result = rounds ? render_damaged(&section, &request, rounds) : render(&section, &request);
  arena_free(&arena);
  return result ? result : json_pack("{ss}", "broken", "the message is not UTF-8");
}

int main(void) {
  json_t *tests = json_loadf(stdin, JSON_ALLOW_NUL, NULL), *results = json_array(), *test = NULL;
  size_t index = 0;
  json_array_foreach (tests, index, test) json_array_append_new(results, run_case(test));
  int status = !tests || json_dumpf(results, stdout, 0) != 0;
  json_decref(tests);
  json_decref(results);
  return status;
}
