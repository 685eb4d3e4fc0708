// The layout of a pack's template section. docs/internals/pack-format.md explains it.
// Every number here is stored in packs: add to the end of a list, and never reorder one.
#pragma once

#include <stdint.h>

enum { TEMPLATE_VERSION = 1 };

// Followed by the instructions, then by the constants as the text of one JSON array.
typedef struct {
  uint32_t version;
  uint32_t slot_count;
  uint32_t instruction_count;
  uint32_t constants_size;
} TemplateHeader;

typedef struct {
  uint16_t opcode;
  uint16_t line; // in the template's source, for errors; 0 if there is none
  uint32_t operand;
} TemplateInstruction;

typedef enum {
  TEMPLATE_CONSTANT,    // push constant `operand`
  TEMPLATE_UNDEFINED,   // push undefined
  TEMPLATE_INPUT,       // push the request's variable that constant `operand` names
  TEMPLATE_LOAD,        // push slot `operand`
  TEMPLATE_STORE,       // pop into slot `operand`
  TEMPLATE_JUMP,        // go to instruction `operand`
  TEMPLATE_JUMP_UNLESS, // pop, and jump if false
  TEMPLATE_AND,         // jump if the top is false, otherwise pop it
  TEMPLATE_OR,          // jump if the top is true, otherwise pop it
  TEMPLATE_NEXT,        // pop a loop; jump if it is over, otherwise push its next item and the advanced loop
  TEMPLATE_UNPACK,      // pop a sequence of `operand` items and push them, last first
  TEMPLATE_COLLECT,     // pop a count and that many values, and push them as one value of type `operand`
  TEMPLATE_IS,          // pop, and push whether the bit of its type is set in `operand`
  TEMPLATE_WRITE,       // pop, and append it to the output as text
  TEMPLATE_MARK,        // push the length of the output
  TEMPLATE_CAPTURE,     // pop a mark, and move the output that follows it into a string on the stack
  TEMPLATE_CALL,        // jump, and remember where to return to
  TEMPLATE_RETURN,      // return from the latest call, or finish if there is none
  TEMPLATE_BUILTIN,     // replace the arguments of builtin `operand` with its result
} TemplateOpcode;

typedef enum {
  VALUE_UNDEFINED,
  VALUE_NONE,
  VALUE_BOOLEAN,
  VALUE_INTEGER,
  VALUE_HUGE_INTEGER, // beyond 64 bits: it can be printed, but not computed with
  VALUE_FLOAT,
  VALUE_STRING,
  VALUE_LIST,
  VALUE_TUPLE,
  VALUE_GENERATOR, // what Jinja's map and select give: true even when empty
  VALUE_DICT,
  VALUE_NAMESPACE,
  VALUE_LOOP,
  VALUE_TYPE_COUNT,
} ValueType;

#define VALUE_TYPE_NAMES                                                                                     \
  {                                                                                                          \
    "undefined", "none", "boolean", "integer", "huge integer", "float", "string", "list", "tuple",           \
        "generator", "dict", "namespace", "loop"                                                             \
  }

// X(name, number of arguments). A builtin's number is its place in this list.
#define TEMPLATE_BUILTINS(X)                                                                                 \
  X(add, 2)          /* a + b */                                                                             \
  X(subtract, 2)     /* a - b */                                                                             \
  X(multiply, 2)     /* a * b */                                                                             \
  X(divide, 2)       /* a / b */                                                                             \
  X(floor_divide, 2) /* a // b */                                                                            \
  X(modulo, 2)       /* a % b */                                                                             \
  X(power, 2)        /* a ** b */                                                                            \
  X(number, 2)       /* (value, as float): the value as a number, or undefined */                            \
  X(negation, 1)     /* not a */                                                                             \
  X(equal, 2)        /* a == b */                                                                            \
  X(less, 2)         /* a < b */                                                                             \
  X(contains, 2)     /* b in a */                                                                            \
  X(get, 2)          /* a[b] and a.b */                                                                      \
  X(get_path, 2)     /* (value, "a.0.b"); a path of none gives the value */                                  \
  X(set, 3)          /* (namespace, name, value) */                                                          \
  X(slice, 4)        /* a[b:c:d] */                                                                          \
  X(length, 1)       /* len(a) */                                                                            \
  X(list, 1)         /* list(a) */                                                                           \
  X(items, 1)        /* list(a.items()) */                                                                   \
  X(range, 3)        /* list(range(a, b, c)) */                                                              \
  X(sort, 3)         /* (list, its keys, descending) */                                                      \
  X(unique, 2)       /* (list, its keys) */                                                                  \
  X(namespace, 1)    /* a namespace with the entries of a dict */                                            \
  X(loop, 1)         /* a loop that stands before the first item */                                          \
  X(string, 1)       /* str(a) */                                                                            \
  X(concatenate, 2)  /* a ~ b */                                                                             \
  X(join, 2)         /* (items, separator) */                                                                \
  X(split, 3)        /* a.split(b, c) */                                                                     \
  X(split_lines, 1)  /* a.splitlines() */                                                                    \
  X(strip, 4)        /* (string, characters or none, at the start, at the end) */                            \
  X(find, 2)         /* a.find(b) */                                                                         \
  X(has_affix, 3)    /* (string, an affix or a tuple of them, at the end) */                                 \
  X(change_case, 4)  /* (string, upper at a word's start, upper within, word breaks or none) */              \
  X(to_json, 5)      /* (value, ensure_ascii, indent, separators, sort_keys) */                              \
  X(has_date, 0)     /* whether the host gave the date */                                                    \
  X(format_date, 1)  /* strftime_now(a) */                                                                   \
  X(raise, 1)        /* raise_exception(a) */

typedef enum {
#define X(name, arity) BUILTIN_##name,
  TEMPLATE_BUILTINS(X)
#undef X
      BUILTIN_COUNT
} TemplateBuiltin;
