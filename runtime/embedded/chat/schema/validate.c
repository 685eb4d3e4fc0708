// Whether a value satisfies a schema, as drafts 4 to 2020-12 define it.
#include "runtime/embedded/chat/schema/document.h"
#include "runtime/embedded/core/support.h"

#include <float.h>
#include <math.h>

enum { MAX_DEPTH = 4 * VM_MAX_DEPTH, STEPS_PER_KEYWORD = 4 };

typedef struct {
  Document *document;
  Vm *vm;
  const Value *whole, *granted;
  Breach breach; // the latest
  unsigned depth;
  Table verdicts; // of references, without which a recursive union takes exponential time
} Validator;

// A value under one schema. If `seen` is not NULL, it notes which of the value's `items` have been evaluated.
typedef struct {
  const Value *schema, *value;
  bool *seen;
} Trial;

static bool allows(Validator *validator, const Value *schema, const Value *value, bool *seen);

// Negative, zero or positive.
static int compare_numbers(Value a, Value b) {
  if (a.type == VALUE_INTEGER && b.type == VALUE_INTEGER)
    return (a.integer > b.integer) - (a.integer < b.integer);
  return (number_of(a) > number_of(b)) - (number_of(a) < number_of(b));
}

// Unlike in Python, true is not 1.
static bool are_equal(Vm *vm, Value a, Value b) {
  if (!vm_spend(vm, 1) || type_of_value(a) != type_of_value(b)) return false;
  if (type_of_value(a) & TYPE_NUMBER && a.type != b.type) return compare_numbers(a, b) == 0;
  if (a.type != VALUE_LIST && a.type != VALUE_DICT) return value_equal(vm, a, b);
  if (a.count != b.count) return false;
  bool is_object = a.type == VALUE_DICT;
  for (uint32_t i = is_object; i < a.count; i += 1 + is_object) {
    const Value *other = is_object ? dict_find(vm, b, a.items[i - 1]) : &b.items[i];
    if (!other || !are_equal(vm, a.items[i], *other)) return false;
  }
  return true;
}

static bool is_among(Vm *vm, Value value, const Value *values, uint32_t count) {
  for (uint32_t i = 0; i < count && !vm->status; i++)
    if (are_equal(vm, value, values[i])) return true;
  return false;
}

// Numbers

// `side` is 1 for a minimum and -1 for a maximum.
static bool is_within(Value value, Value bound, int side, bool is_exclusive) {
  return bound.type == VALUE_BOOLEAN || side * compare_numbers(value, bound) >= is_exclusive;
}

static bool is_true(const Value *flag) { return flag && flag->type == VALUE_BOOLEAN && flag->integer; }

// 0.07 is a multiple of 0.01, although the doubles that stand for them are a rounding apart from that.
static bool is_multiple(Value value, Value step) {
  if (value.type == VALUE_INTEGER && step.type == VALUE_INTEGER) return value.integer % step.integer == 0;
  double quotient = fabs(number_of(value) / number_of(step));
  if (quotient >= 0x1p53) return true;
  return fabs(quotient - (double)(int64_t)(quotient + 0.5)) <= 2 * DBL_EPSILON * quotient;
}

// Arrays and objects

static bool allows_child(Validator *validator, Trial trial, const Value *schema, uint32_t index) {
  if (!schema) return true;
  if (!allows(validator, schema, &trial.value->items[index], NULL)) return false;
  if (trial.seen) trial.seen[index] = true;
  return true;
}

static bool allows_member(Validator *validator, Trial trial, uint32_t index) {
  const Value *key = &trial.value->items[index - 1],
              *names = keyword_in(trial.schema, KEYWORD_PROPERTY_NAMES);
  if (names && !allows(validator, names, key, NULL)) return false;
  const Value *declared = keyword_in(trial.schema, KEYWORD_PROPERTIES);
  const Value *own = declared ? dict_find(validator->vm, *declared, *key) : NULL;
  const Value *patterns = keyword_in(trial.schema, KEYWORD_PATTERN_PROPERTIES);
  bool is_additional = !own;
  for (uint32_t i = 0; patterns && i < patterns->count; i += 2) {
    if (!document_matches(validator->document, &patterns->items[i], *key)) continue;
    if (!allows_child(validator, trial, &patterns->items[i + 1], index)) return false;
    is_additional = false;
  }
  return allows_child(validator, trial,
                      is_additional ? keyword_in(trial.schema, KEYWORD_ADDITIONAL_PROPERTIES) : own, index);
}

// `rest` is the schema of what nothing else has evaluated, or NULL.
static bool allows_children(Validator *validator, Trial trial, const Value *rest) {
  bool is_object = trial.value->type == VALUE_DICT;
  for (uint32_t i = is_object; i < trial.value->count; i += 1 + is_object) {
    bool is_valid = is_object ? allows_member(validator, trial, i)
                              : allows_child(validator, trial, schema_of_index(trial.schema, i), i);
    if (!is_valid || (rest && !trial.seen[i] && !allows_child(validator, trial, rest, i))) return false;
  }
  return true;
}

static bool has_no_repeats(Vm *vm, Value list) {
  for (uint32_t i = 1; i < list.count; i++)
    if (is_among(vm, list.items[i], list.items, i)) return false;
  return true;
}

static bool contains_enough(Validator *validator, Trial trial, const Value *wanted) {
  const Value *least = keyword_in(trial.schema, KEYWORD_MIN_CONTAINS),
              *most = keyword_in(trial.schema, KEYWORD_MAX_CONTAINS);
  uint32_t count = 0;
  for (uint32_t i = 0; i < trial.value->count; i++) count += allows_child(validator, trial, wanted, i);
  return count >= (least ? number_of(*least) : 1) && (!most || count <= number_of(*most));
}

static bool has_all(Vm *vm, Value object, Value names) {
  for (uint32_t i = 0; i < names.count; i++)
    if (!dict_find(vm, object, names.items[i])) return false;
  return true;
}

static bool meets_dependencies(Validator *validator, Trial trial, Value dependencies) {
  for (uint32_t i = 0; i < dependencies.count; i += 2) {
    const Value *demand = &dependencies.items[i + 1];
    if (dict_find(validator->vm, *trial.value, dependencies.items[i]) &&
        !(is_array(*demand) ? has_all(validator->vm, *trial.value, *demand)
                            : allows(validator, demand, trial.value, trial.seen)))
      return false;
  }
  return true;
}

// Schemas of the same value

static bool allows_reference(Validator *validator, Trial trial, Value reference) {
  enum { UNKNOWN, INVALID, VALID };
  const Value *target = document_resolve(validator->document, reference);
  if (!target) return false;
  if (trial.seen || !(type_of_value(*trial.value) & (TYPE_ARRAY | TYPE_OBJECT)))
    return allows(validator, target, trial.value, trial.seen);
  uintptr_t key[] = {(uintptr_t)target, (uintptr_t)trial.value};
  uint32_t id = table_intern(validator->vm, &validator->verdicts, key, sizeof key);
  if (validator->vm->status) return false;
  uint32_t verdict = validator->verdicts.entries[id].value;
  if (verdict == INVALID) validator->breach = (Breach){trial.schema, trial.value, KEYWORD_REF};
  if (verdict == UNKNOWN) verdict = allows(validator, target, trial.value, NULL) ? VALID : INVALID;
  return (validator->verdicts.entries[id].value = verdict) == VALID;
}

// Where no branch fits, the breach that says most is that of one which the value is at least of the kind of.
static bool allows_union(Validator *validator, Trial trial, Keyword keyword, Value branches) {
  Breach whole = {trial.schema, trial.value, keyword}, closest = whole;
  uint32_t count = 0;
  for (uint32_t i = 0; i < branches.count && (!count || trial.seen || keyword == KEYWORD_ONE_OF); i++) {
    if (allows(validator, &branches.items[i], trial.value, trial.seen))
      count++;
    else if (validator->breach.keyword > KEYWORD_REF && validator->breach.keyword != KEYWORD_REQUIRED &&
             validator->breach.keyword != ANNOTATION)
      closest = validator->breach;
  }
  validator->breach = count ? whole : closest;
  return keyword == KEYWORD_ONE_OF ? count == 1 : count > 0;
}

// Whether a keyword that needs no other's breach to explain it is met.
static bool meets(Validator *validator, Trial trial, Keyword keyword, const Value *argument) {
  Vm *vm = validator->vm;
  Value value = *trial.value;
  uint32_t size = value.type == VALUE_DICT ? value.count / 2 : value.count;
  switch (keyword) {
  case KEYWORD_TYPE: return types_declared(trial.schema) & type_of_value(value);
  case KEYWORD_ENUM: return is_among(vm, value, argument->items, argument->count);
  case KEYWORD_CONST: return are_equal(vm, value, *argument);
  case KEYWORD_NOT: return !allows(validator, argument, trial.value, NULL);
  case KEYWORD_MINIMUM:
    return is_within(value, *argument, 1, is_true(keyword_in(trial.schema, KEYWORD_EXCLUSIVE_MINIMUM)));
  case KEYWORD_MAXIMUM:
    return is_within(value, *argument, -1, is_true(keyword_in(trial.schema, KEYWORD_EXCLUSIVE_MAXIMUM)));
  case KEYWORD_EXCLUSIVE_MINIMUM: return is_within(value, *argument, 1, true);
  case KEYWORD_EXCLUSIVE_MAXIMUM: return is_within(value, *argument, -1, true);
  case KEYWORD_MULTIPLE_OF: return is_multiple(value, *argument);
  case KEYWORD_MIN_LENGTH:
  case KEYWORD_MIN_ITEMS:
  case KEYWORD_MIN_PROPERTIES: return size >= number_of(*argument);
  case KEYWORD_MAX_LENGTH:
  case KEYWORD_MAX_ITEMS:
  case KEYWORD_MAX_PROPERTIES: return size <= number_of(*argument);
  case KEYWORD_PATTERN: return document_matches(validator->document, argument, value);
  case KEYWORD_FORMAT: return document_matches_format(validator->document, *argument, value);
  case KEYWORD_UNIQUE_ITEMS: return !argument->integer || has_no_repeats(vm, value);
  case KEYWORD_CONTAINS: return contains_enough(validator, trial, argument);
  case KEYWORD_REQUIRED: return has_all(vm, value, *argument);
  case KEYWORD_DEPENDENCIES:
  case KEYWORD_DEPENDENT_REQUIRED:
  case KEYWORD_DEPENDENT_SCHEMAS: return meets_dependencies(validator, trial, *argument);
  default: return true; // it is read with another, or with the value's children
  }
}

static bool allows_keyword(Validator *validator, Trial trial, Keyword keyword, const Value *argument) {
  if (argument == validator->granted && trial.value == validator->whole && !trial.seen) return true;
  switch (keyword) {
  case KEYWORD_REF: return allows_reference(validator, trial, *argument);
  case KEYWORD_ALL_OF:
    for (uint32_t i = 0; i < argument->count; i++)
      if (!allows(validator, &argument->items[i], trial.value, trial.seen)) return false;
    return true;
  case KEYWORD_ANY_OF:
  case KEYWORD_ONE_OF: return allows_union(validator, trial, keyword, *argument);
  case KEYWORD_IF:
    argument = keyword_in(trial.schema,
                          allows(validator, argument, trial.value, trial.seen) ? KEYWORD_THEN : KEYWORD_ELSE);
    return !argument || allows(validator, argument, trial.value, trial.seen);
  default:
    if (meets(validator, trial, keyword, argument)) return true;
    validator->breach = (Breach){trial.schema, trial.value, keyword};
    return false;
  }
}

static bool allows_keywords(Validator *validator, Trial trial) {
  const Value *entries = trial.schema->items;
  for (uint32_t i = 0; i < trial.schema->count && vm_spend(validator->vm, STEPS_PER_KEYWORD); i += 2) {
    Keyword keyword = keyword_named(entries[i]);
    if (keyword_types(keyword) & type_of_value(*trial.value) &&
        !allows_keyword(validator, trial, keyword, &entries[i + 1]))
      return false;
  }
  return true;
}

// What a schema has evaluated counts only if the value passes it.
static bool allows(Validator *validator, const Value *schema, const Value *value, bool *seen) {
  if (schema->type == VALUE_BOOLEAN) {
    validator->breach = (Breach){schema, value, ANNOTATION};
    return schema->integer;
  }
  if (validator->depth == MAX_DEPTH)
    document_refuse(validator->document, schema, ANNOTATION, "refers to itself");
  bool is_object = value->type == VALUE_DICT, has_children = is_object || value->type == VALUE_LIST;
  const Value *rest = has_children ? keyword_in(schema, is_object ? KEYWORD_UNEVALUATED_PROPERTIES
                                                                  : KEYWORD_UNEVALUATED_ITEMS)
                                   : NULL;
  Trial trial = {schema, value, seen || rest ? vm_allocate(validator->vm, value->count, sizeof *seen) : NULL};
  if (!vm_spend(validator->vm, has_children ? 1 + value->count : 1)) return false;
  if (trial.seen) memset(trial.seen, 0, value->count * sizeof *seen);

  validator->depth++;
  bool is_valid =
      allows_keywords(validator, trial) && (!has_children || allows_children(validator, trial, rest));
  validator->depth--;
  for (uint32_t i = 0; is_valid && seen && trial.seen && i < value->count; i++) seen[i] |= trial.seen[i];
  return is_valid;
}

bool document_allows(Document *document, const Value *schema, const Value *value, const Value *granted,
                     Breach *breach) {
  Validator validator = {document, document->vm, value, granted};
  bool is_valid = allows(&validator, schema, value, NULL);
  table_free(validator.vm, &validator.verdicts);
  *breach = validator.breach;
  return is_valid && !validator.vm->status;
}
