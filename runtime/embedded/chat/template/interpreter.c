#include "runtime/embedded/chat/template/interpreter.h"

#include "runtime/embedded/chat/template/builtins.h"
#include "runtime/embedded/chat/template/json.h"
#include "runtime/embedded/chat/template/print.h"

#include <string.h>

typedef struct {
  Vm *vm;
  TemplateHeader header;
  const char *code;
  Value constants, variables;
  Value *slots;

  uint32_t next; // instruction
  uint32_t returns[VM_MAX_DEPTH];
  unsigned call_depth;
  bool finished;
  Writer output;
} Interpreter;

static const struct {
  Value (*function)(Vm *vm, const Value *args);
  unsigned arity;
} builtins[] = {
#define X(name, arity) {builtin_##name, arity},
    TEMPLATE_BUILTINS(X)
#undef X
};

static void needs_newer_runtime(Vm *vm, const char *what, uint32_t number) {
  vm_fail(vm, INGOT_ERROR_UNSUPPORTED, "the pack's chat template needs a newer runtime (%s %u)", what,
          number);
}

static bool check(Vm *vm, bool sound) {
  if (!sound) vm_damaged(vm);
  return sound;
}

static bool load(Interpreter *in, const char *section, size_t size) {
  Vm *vm = in->vm;
  TemplateHeader *header = &in->header;
  if (!check(vm, size >= sizeof *header)) return false;
  memcpy(header, section, sizeof *header);
  if (header->version != TEMPLATE_VERSION) {
    needs_newer_runtime(vm, "version", header->version);
    return false;
  }
  uint64_t code_size = (uint64_t)header->instruction_count * sizeof(TemplateInstruction);
  if (!check(vm, code_size + header->constants_size <= size - sizeof *header)) return false;
  in->code = section + sizeof *header;

  uint32_t error_at = 0;
  Value text = string_from_utf8(vm, in->code + code_size, header->constants_size);
  in->constants = value_from_json(vm, text, &error_at);
  if (!check(vm, in->constants.type == VALUE_LIST && header->slot_count <= UINT16_MAX)) return false;

  in->slots = vm_allocate(vm, header->slot_count, sizeof *in->slots);
  if (!in->slots) return false;
  for (uint32_t i = 0; i < header->slot_count; i++) in->slots[i] = value_undefined();
  return true;
}

static Value constant(Interpreter *in, uint32_t index) {
  return check(in->vm, index < in->constants.count) ? in->constants.items[index] : value_undefined();
}

static void access_slot(Interpreter *in, uint32_t index, bool store) {
  if (!check(in->vm, index < in->header.slot_count)) return;
  if (store)
    in->slots[index] = vm_pop(in->vm);
  else
    vm_push(in->vm, in->slots[index]);
}

static void jump_keeping(Interpreter *in, bool when, uint32_t target) {
  Value value = vm_pop(in->vm);
  if (value_is_true(value) != when) return;
  vm_push(in->vm, value);
  in->next = target;
}

static void advance_loop(Interpreter *in, uint32_t end) {
  Value loop = vm_pop(in->vm);
  if (!check(in->vm, loop.type == VALUE_LOOP)) return;
  Value list = *loop.items;
  if (loop.count == list.count) {
    in->next = end;
    return;
  }
  vm_push(in->vm, list.items[loop.count++]);
  vm_push(in->vm, loop);
}

static void unpack(Vm *vm, uint32_t count) {
  Value list = value_to_list(vm, vm_pop(vm));
  if (list.count != count) vm_reject(vm, "expected %u values to unpack, found %u", count, list.count);
  if (!vm_spend(vm, count)) return;
  for (uint32_t i = list.count; i > 0; i--) vm_push(vm, list.items[i - 1]);
}

// Pops an integer that must be between 0 and `limit`.
static uint32_t pop_count(Vm *vm, uint32_t limit) {
  Value count = vm_pop(vm);
  bool sound = count.type == VALUE_INTEGER && count.integer >= 0 && count.integer <= limit;
  return check(vm, sound) ? (uint32_t)count.integer : 0;
}

static void collect(Vm *vm, uint32_t type) {
  if (!check(vm, vm->height > 0 && type >= VALUE_LIST && type <= VALUE_DICT)) return;
  uint32_t count = pop_count(vm, vm->height - 1);
  vm_push(vm, vm_collect(vm, (ValueType)type, vm->height - count));
}

static void capture(Interpreter *in) {
  Vm *vm = in->vm;
  uint32_t mark = pop_count(vm, in->output.count);
  Value output = written_string(vm, &in->output);
  if (vm->status) return;
  Writer copy = {0};
  write_string(vm, &copy, string_slice(output, mark, output.count));
  in->output.count = mark;
  vm_push(vm, written_string(vm, &copy));
}

static void call(Interpreter *in, uint32_t target) {
  if (in->call_depth == VM_MAX_DEPTH) {
    vm_reject(in->vm, "macros are nested more than %d deep", VM_MAX_DEPTH);
    return;
  }
  in->returns[in->call_depth++] = in->next;
  in->next = target;
}

static void call_builtin(Vm *vm, uint32_t number) {
  if (number >= BUILTIN_COUNT) {
    needs_newer_runtime(vm, "builtin", number);
    return;
  }
  Value args[BUILTIN_MAX_ARITY] = {0};
  for (unsigned i = builtins[number].arity; i > 0; i--) args[i - 1] = vm_pop(vm);
  vm_push(vm, builtins[number].function(vm, args));
}

static void execute(Interpreter *in, unsigned opcode, uint32_t operand) {
  Vm *vm = in->vm;
  switch (opcode) {
  case TEMPLATE_CONSTANT: vm_push(vm, constant(in, operand)); break;
  case TEMPLATE_UNDEFINED: vm_push(vm, value_undefined()); break;
  case TEMPLATE_INPUT: vm_push(vm, builtin_get(vm, (Value[]){in->variables, constant(in, operand)})); break;
  case TEMPLATE_LOAD: access_slot(in, operand, false); break;
  case TEMPLATE_STORE: access_slot(in, operand, true); break;
  case TEMPLATE_JUMP: in->next = operand; break;
  case TEMPLATE_JUMP_UNLESS:
    if (!value_is_true(vm_pop(vm))) in->next = operand;
    break;
  case TEMPLATE_AND: jump_keeping(in, false, operand); break;
  case TEMPLATE_OR: jump_keeping(in, true, operand); break;
  case TEMPLATE_NEXT: advance_loop(in, operand); break;
  case TEMPLATE_UNPACK: unpack(vm, operand); break;
  case TEMPLATE_COLLECT: collect(vm, operand); break;
  case TEMPLATE_IS: vm_push(vm, value_boolean(operand >> vm_pop(vm).type & 1)); break;
  case TEMPLATE_WRITE: write_value(vm, &in->output, vm_pop(vm)); break;
  case TEMPLATE_MARK: vm_push(vm, value_integer(in->output.count)); break;
  case TEMPLATE_CAPTURE: capture(in); break;
  case TEMPLATE_CALL: call(in, operand); break;
  case TEMPLATE_RETURN:
    in->finished = in->call_depth == 0;
    if (!in->finished) in->next = in->returns[--in->call_depth];
    break;
  case TEMPLATE_BUILTIN: call_builtin(vm, operand); break;
  default: needs_newer_runtime(vm, "opcode", opcode);
  }
}

Value template_run(Vm *vm, const void *section, size_t size, Value variables) {
  Interpreter in = {.vm = vm, .variables = variables};
  if (!load(&in, section, size)) return value_undefined();
  while (!in.finished && vm_spend(vm, 1) && check(vm, in.next < in.header.instruction_count)) {
    TemplateInstruction instruction;
    memcpy(&instruction, in.code + in.next++ * sizeof instruction, sizeof instruction);
    vm->line = instruction.line;
    execute(&in, instruction.opcode, instruction.operand);
  }
  vm->line = 0;
  return written_string(vm, &in.output);
}
