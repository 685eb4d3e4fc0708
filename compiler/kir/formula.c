// Reads the formulas of `calc`, which are always a kernel's own source text.
#include "compiler/kir/builder.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *rest, *names;
  uint32_t count;
  const Value *operands;
} Formula;

static char peek(Formula *formula) {
  formula->rest += strspn(formula->rest, " ");
  return *formula->rest;
}

// The longest name wins, so that `row` does not stand for the start of `rows`.
static Value read_operand(Formula *formula) {
  Value found = NULL;
  size_t longest = 0;
  const char *name = formula->names;
  for (uint32_t i = 0; i < formula->count; i++) {
    name += strspn(name, ", ");
    size_t length = strcspn(name, ",");
    if (length > longest && !strncmp(formula->rest, name, length)) {
      found = formula->operands[i];
      longest = length;
    }
    name += length;
  }
  kir_require(found, "a formula names something that does not follow it");
  formula->rest += longest;
  return found;
}

static Value read_sum(Formula *formula);

static Value read_factor(Formula *formula) {
  char first = peek(formula), *end;
  if (first == '(') {
    formula->rest++;
    Value inner = read_sum(formula);
    kir_require(*formula->rest++ == ')', "a formula has an open bracket");
    return inner;
  }
  if (first < '0' || first > '9') return read_operand(formula);
  Value number = kir_unsigned((uint32_t)strtoul(formula->rest, &end, 0));
  formula->rest = end;
  return number;
}

static Value read_product(Formula *formula) {
  Value product = read_factor(formula);
  for (char sign; (sign = peek(formula)) && strchr("*/%", sign);) {
    formula->rest++;
    KirOp op = sign == '*' ? KIR_MULTIPLY : sign == '/' ? KIR_DIVIDE : KIR_REMAINDER;
    product = kir_binary(op, product, read_factor(formula));
  }
  return product;
}

static Value read_sum(Formula *formula) {
  Value sum = read_product(formula);
  for (char sign; (sign = peek(formula)) && strchr("+-", sign);) {
    formula->rest++;
    sum = kir_binary(sign == '+' ? KIR_ADD : KIR_SUBTRACT, sum, read_product(formula));
  }
  return sum;
}

Value kir_calculate(const char *text, const char *names, uint32_t count, const Value *operands) {
  Formula formula = {text, names, count, operands};
  Value value = read_sum(&formula);
  kir_require(!*formula.rest, "a formula has something that is neither an operand nor + - * / %");
  return value;
}
