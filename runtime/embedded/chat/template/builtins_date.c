// strftime_now. The C library's strftime would follow the app's locale, and the model expects English.
#include "runtime/embedded/chat/template/builtins.h"
#include "runtime/embedded/chat/template/text.h"

static const char months[][10] = {"January", "February", "March",     "April",   "May",      "June",
                                  "July",    "August",   "September", "October", "November", "December"};
static const char weekdays[][10] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                    "Thursday", "Friday", "Saturday"};

static bool write_name(Vm *vm, Writer *out, uint32_t letter) {
  const char *month = months[(unsigned)vm->now->tm_mon % 12];
  const char *weekday = weekdays[(unsigned)vm->now->tm_wday % 7];
  switch (letter) {
  case 'A': write_ascii(vm, out, weekday); return true;
  case 'a': write_format(vm, out, "%.3s", weekday); return true;
  case 'B': write_ascii(vm, out, month); return true;
  case 'b': write_format(vm, out, "%.3s", month); return true;
  case 'p': write_ascii(vm, out, vm->now->tm_hour < 12 ? "AM" : "PM"); return true;
  case '%': write_char(vm, out, '%'); return true;
  default: return false;
  }
}

static bool write_number(Vm *vm, Writer *out, uint32_t letter, bool padded) {
  const struct tm *now = vm->now;
  long long number = 0;
  switch (letter) {
  case 'Y': number = now->tm_year + 1900LL; break;
  case 'y': number = now->tm_year % 100; break;
  case 'm': number = now->tm_mon + 1LL; break;
  case 'j': number = now->tm_yday + 1LL; break;
  case 'd':
  case 'e': number = now->tm_mday; break;
  case 'H': number = now->tm_hour; break;
  case 'I': number = now->tm_hour % 12 ? now->tm_hour % 12 : 12; break;
  case 'M': number = now->tm_min; break;
  case 'S': number = now->tm_sec; break;
  default: return false;
  }
  int width = letter == 'j' ? 3 : 2;
  write_format(vm, out, letter == 'e' ? "%*lld" : "%0*lld", padded ? width : 1, number);
  return true;
}

static void write_date(Vm *vm, Writer *out, Value format) {
  for (uint32_t i = 0; i < format.count && !vm->status; i++) {
    if (code_of(format.chars[i]) != '%' || i + 1 == format.count) {
      write_char(vm, out, format.chars[i]);
      continue;
    }
    uint32_t begin = i++;
    bool padded = code_of(format.chars[i]) != '-' || i + 1 == format.count;
    if (!padded) i++;
    uint32_t letter = code_of(format.chars[i]);
    if (letter == 'F' || letter == 'T')
      write_date(vm, out, string_from_ascii(vm, letter == 'F' ? "%Y-%m-%d" : "%H:%M:%S"));
    else if (!write_name(vm, out, letter) && !write_number(vm, out, letter, padded))
      vm_reject(vm, "strftime_now does not support %s",
                string_to_utf8(vm, string_slice(format, begin, i + 1), NULL));
  }
}

Value builtin_has_date(Vm *vm, const Value *args) {
  (void)args;
  return value_boolean(vm->now != NULL);
}

Value builtin_format_date(Vm *vm, const Value *args) {
  if (!vm->now) return vm_reject(vm, "the template needs the date, and the request's `now` is NULL");
  Writer out = {0};
  if (value_expect(vm, args[0], VALUE_STRING)) write_date(vm, &out, args[0]);
  return written_string(vm, &out);
}
