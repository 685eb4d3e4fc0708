#include "runtime/embedded/chat/template/json.h"

#include "runtime/embedded/chat/template/number.h"

#include <string.h>

typedef struct {
  Vm *vm;
  Value text;
  uint32_t at;
} Reader;

// 0 at the end.
static uint32_t peek(const Reader *reader) {
  return reader->at < reader->text.count ? code_of(reader->text.chars[reader->at]) : 0;
}

static bool next_is_in(const Reader *reader, const char *set) {
  uint32_t code = peek(reader);
  return code && code < 0x80 && strchr(set, (int)code);
}

static void skip_space(Reader *reader) {
  while (next_is_in(reader, " \t\n\r")) reader->at++;
}

static bool accept(Reader *reader, const char *word) {
  uint32_t end = reader->at + (uint32_t)strlen(word);
  if (end > reader->text.count || !string_is(string_slice(reader->text, reader->at, end), word)) return false;
  reader->at = end;
  return true;
}

static bool accept_digits(Reader *reader) {
  uint32_t begin = reader->at;
  while (is_digit(peek(reader))) reader->at++;
  return reader->at > begin;
}

static Value read_number(Reader *reader) {
  uint32_t begin = reader->at;
  accept(reader, "-");
  if (!accept(reader, "0") && !accept_digits(reader)) return value_undefined();
  if (accept(reader, ".") && !accept_digits(reader)) return value_undefined();
  if (accept(reader, "e") || accept(reader, "E")) {
    if (next_is_in(reader, "+-")) reader->at++;
    accept_digits(reader);
  }
  return number_from_string(reader->vm, string_slice(reader->text, begin, reader->at));
}

static bool read_code_unit(Reader *reader, uint32_t *unit) {
  if (!accept(reader, "u")) return false;
  *unit = 0;
  for (int i = 0; i < 4; i++, reader->at++) {
    uint32_t digit = hex_digit_value(peek(reader));
    if (digit > 15) return false;
    *unit = *unit << 4 | digit;
  }
  return true;
}

// Reads what follows a backslash.
static bool read_escape(Reader *reader, uint32_t *code) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  if (next_is_in(reader, letters)) {
    *code = (uint8_t)meanings[strchr(letters, (int)peek(reader)) - letters];
    reader->at++;
    return true;
  }
  if (!read_code_unit(reader, code)) return false;
  if (is_scalar_value(*code)) return true;

  uint32_t low = 0;
  if (*code >= 0xDC00 || !accept(reader, "\\") || !read_code_unit(reader, &low)) return false;
  *code = 0x10000 + ((*code & 0x3FF) << 10) + (low & 0x3FF);
  return low >= 0xDC00 && low <= 0xDFFF;
}

// Where the string that is being read ends, if it does.
static uint32_t closing_quote(Reader reader) {
  while (reader.at < reader.text.count && peek(&reader) != '"') reader.at += peek(&reader) == '\\' ? 2 : 1;
  return reader.at;
}

static Value read_string(Reader *reader) {
  if (!accept(reader, "\"")) return value_undefined();
  uint32_t begin = reader->at;
  while (peek(reader) >= ' ' && !next_is_in(reader, "\"\\")) reader->at++;
  Value unescaped = string_slice(reader->text, begin, reader->at);
  if (accept(reader, "\"")) return unescaped;

  Writer out = {.capacity = closing_quote(*reader) - begin}; // growing would leave copies in the Vm
  out.chars = vm_allocate(reader->vm, out.capacity, sizeof *out.chars);
  write_string(reader->vm, &out, unescaped);
  while (!accept(reader, "\"")) {
    uint32_t code = peek(reader);
    if (code < ' ') return value_undefined();
    Char origin = reader->text.chars[reader->at++] & CHAR_PLAIN;
    if (code == '\\' && !read_escape(reader, &code)) return value_undefined();
    write_char(reader->vm, &out, code | origin);
  }
  return written_string(reader->vm, &out);
}

static Value read_value(Reader *reader, unsigned depth);

// Pushes an array's item, or an object's key and value.
static bool read_entry(Reader *reader, ValueType type, unsigned depth) {
  if (type == VALUE_DICT) {
    skip_space(reader);
    Value key = read_string(reader);
    if (key.type == VALUE_UNDEFINED) return false;
    skip_space(reader);
    if (!accept(reader, ":")) return false;
    vm_push(reader->vm, key);
  }
  Value value = read_value(reader, depth + 1);
  if (value.type == VALUE_UNDEFINED) return false;
  vm_push(reader->vm, value);
  skip_space(reader);
  return true;
}

static Value read_container(Reader *reader, ValueType type, const char *closer, unsigned depth) {
  uint32_t base = reader->vm->height;
  skip_space(reader);
  for (bool first = true; !accept(reader, closer); first = false) {
    if ((!first && !accept(reader, ",")) || !read_entry(reader, type, depth)) {
      reader->vm->height = base;
      return value_undefined();
    }
  }
  return vm_collect(reader->vm, type, base);
}

static Value read_value(Reader *reader, unsigned depth) {
  if (!vm_descend(reader->vm, depth)) return value_undefined();
  skip_space(reader);
  if (accept(reader, "{")) return read_container(reader, VALUE_DICT, "}", depth);
  if (accept(reader, "[")) return read_container(reader, VALUE_LIST, "]", depth);
  if (accept(reader, "true")) return value_boolean(true);
  if (accept(reader, "false")) return value_boolean(false);
  if (accept(reader, "null")) return value_none();
  return peek(reader) == '"' ? read_string(reader) : read_number(reader);
}

Value value_from_json(Vm *vm, Value string, uint32_t *error_at) {
  Reader reader = {.vm = vm, .text = string};
  Value value = string.type == VALUE_STRING ? read_value(&reader, 0) : value_undefined();
  if (value.type != VALUE_UNDEFINED) skip_space(&reader);
  *error_at = reader.at;
  return reader.at == string.count ? value : value_undefined();
}
