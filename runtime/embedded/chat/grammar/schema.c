// What a Schema's conjuncts ask for together.
#include "runtime/embedded/chat/grammar/schema.h"

#include "runtime/embedded/core/support.h"

#include <math.h>

enum { MAX_PROOF_DEPTH = 6 };

const Value *schema_holder(const Schema *schema, const char *keyword) {
  for (uint32_t i = 0; i < schema->count; i++)
    if (schema_get(schema, i, keyword)) return schema->conjuncts[i].source;
  return NULL;
}

bool schema_take_fork(Schema *schema, Fork *fork) {
  for (uint32_t i = 0; i < 2 * schema->count; i++) {
    Conjunct *conjunct = &schema->conjuncts[i / 2];
    const Value *branches = schema_get(schema, i / 2, i % 2 ? "oneOf" : "anyOf");
    if (!branches || conjunct->settled >> i % 2 & 1) continue;
    conjunct->settled |= 1U << i % 2;
    *fork = (Fork){conjunct->source, *branches, i % 2};
    return true;
  }
  return false;
}

uint32_t type_of_value(Value value) {
  switch (value.type) {
  case VALUE_NONE: return TYPE_NULL;
  case VALUE_BOOLEAN: return TYPE_BOOLEAN;
  case VALUE_STRING: return TYPE_STRING;
  case VALUE_LIST: return TYPE_ARRAY;
  case VALUE_DICT: return TYPE_OBJECT;
  case VALUE_FLOAT:
    return fabs(value.real) < 0x1p53 && value.real != (double)(int64_t)value.real ? TYPE_FRACTION
                                                                                  : TYPE_INTEGER;
  default: return TYPE_INTEGER;
  }
}

uint32_t types_named(Value names) {
  static const char NAMES[][8] = {"null", "boolean", "integer", "number", "string", "array", "object"};
  uint32_t types = 0;
  for (uint32_t i = 0; i < (is_array(names) ? names.count : 1); i++) {
    size_t bit = 0;
    while (bit < LENGTH_OF(NAMES) && !string_is(is_array(names) ? names.items[i] : names, NAMES[bit])) bit++;
    if (bit == LENGTH_OF(NAMES)) return 0;
    types |= 1U << bit;
  }
  return types & TYPE_FRACTION ? types | TYPE_INTEGER : types;
}

Value schema_values(const Schema *schema, uint32_t index) {
  const Value *found = schema_get(schema, index / 2, index % 2 ? "enum" : "const");
  if (!found) return value_undefined();
  return index % 2 ? *found : (Value){.type = VALUE_LIST, .count = 1, .items = (Value *)found};
}

uint32_t schema_types(const Schema *schema) {
  uint32_t types = TYPE_ANY;
  for (uint32_t i = 0; i < schema->count; i++) {
    if (schema->conjuncts[i].source->type == VALUE_BOOLEAN || schema_get(schema, i, "not")) return 0;
    const Value *names = schema_get(schema, i, "type"), *nullable = schema_get(schema, i, "nullable");
    if (names) types &= types_named(*names) | (nullable && nullable->integer ? TYPE_NULL : 0);
  }
  for (uint32_t i = 0; i < 2 * schema->count; i++) {
    Value values = schema_values(schema, i);
    uint32_t listed = is_array(values) ? 0 : TYPE_ANY;
    for (uint32_t v = 0; v < values.count; v++) listed |= type_of_value(values.items[v]);
    types &= listed;
  }
  return types;
}

// The greatest of the keyword's values times `sign`, or -INFINITY.
static double tightest(const Schema *schema, const char *keyword, int sign) {
  double bound = -INFINITY;
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *value = schema_get(schema, i, keyword);
    if (value && sign * number_of(*value) > bound) bound = sign * number_of(*value);
  }
  return bound;
}

void schema_counts(const Schema *schema, const char *min_keyword, const char *max_keyword, uint32_t *least,
                   uint32_t *most) {
  double low = tightest(schema, min_keyword, 1), high = -tightest(schema, max_keyword, -1);
  *least = low < 0 ? 0 : (uint32_t)LESSER(low, UNBOUNDED);
  *most = (uint32_t)LESSER(high, UNBOUNDED);
}

static double next_above(double value) {
  if (isinf(value)) return value;
  union {
    double real;
    uint64_t bits;
  } next = {value == 0 ? 0 : value};
  next.bits += value < 0 ? UINT64_MAX : 1;
  return next.real;
}

void schema_bounds(const Schema *schema, double *low, double *high) {
  double closed = tightest(schema, "minimum", 1), open = next_above(tightest(schema, "exclusiveMinimum", 1));
  *low = GREATER(closed, open);
  closed = tightest(schema, "maximum", -1);
  open = next_above(tightest(schema, "exclusiveMaximum", -1));
  *high = -GREATER(closed, open);
}

static void push_property(Vm *vm, Value name, bool is_required) {
  vm_push(vm, name);
  vm_push(vm, value_boolean(is_required));
}

// A repeated key keeps its first place and its last value. A discriminator must be present, as OpenAPI says.
Value schema_properties(SchemaReader *reader, const Schema *schema) {
  Vm *vm = reader->vm;
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *declared = schema_get(schema, i, "properties");
    for (uint32_t p = 0; declared && p < declared->count; p += 2)
      push_property(vm, declared->items[p], false);
  }
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *required = schema_get(schema, i, "required"),
                *discriminator = schema_get(schema, i, "discriminator");
    const Value *tag = discriminator ? dict_member(*discriminator, "propertyName") : NULL;
    for (uint32_t p = 0; required && p < required->count; p++) push_property(vm, required->items[p], true);
    if (tag && tag->type == VALUE_STRING) push_property(vm, *tag, true);
  }
  return vm_collect(vm, VALUE_DICT, base);
}

void schema_of_property(SchemaReader *reader, const Schema *schema, Value name, Schema *property) {
  property->count = 0;
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *declared = schema_get(schema, i, "properties");
    const Value *own = declared && name.type == VALUE_STRING ? dict_find(reader->vm, *declared, name) : NULL;
    schema_add(reader, property, own ? own : schema_get(schema, i, "additionalProperties"));
  }
}

// Older drafts write prefixItems as `items`, and `items` as additionalItems.
static const Value *prefix_of(const Schema *schema, uint32_t conjunct, const Value **rest) {
  const Value *items = schema_get(schema, conjunct, "items");
  bool is_older = items && is_array(*items);
  *rest = is_older ? schema_get(schema, conjunct, "additionalItems") : items;
  return is_older ? items : schema_get(schema, conjunct, "prefixItems");
}

uint32_t schema_prefix_count(const Schema *schema) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *rest, *prefix = prefix_of(schema, i, &rest);
    if (prefix) count = GREATER(count, prefix->count);
  }
  return count;
}

void schema_of_item(SchemaReader *reader, const Schema *schema, uint32_t index, Schema *item) {
  item->count = 0;
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *rest, *prefix = prefix_of(schema, i, &rest);
    schema_add(reader, item, prefix && index < prefix->count ? &prefix->items[index] : rest);
  }
}

static bool share_a_value(Vm *vm, Value first, Value second) {
  for (uint32_t i = 0; i < first.count; i++)
    for (uint32_t j = 0; j < second.count; j++)
      if (value_equal(vm, first.items[i], second.items[j]) || vm->status) return true;
  return false;
}

static bool have_disjoint_values(Vm *vm, const Schema *first, const Schema *second) {
  for (uint32_t i = 0; i < 2 * first->count; i++) {
    Value values = schema_values(first, i);
    for (uint32_t j = 0; is_array(values) && j < 2 * second->count; j++) {
      Value others = schema_values(second, j);
      if (is_array(others) && !share_a_value(vm, values, others)) return true;
    }
  }
  return false;
}

static bool are_disjoint(SchemaReader *reader, const Schema *first, const Schema *second, unsigned depth);

// Whether `first` requires a property on which the two cannot agree.
static bool differ_in_property(SchemaReader *reader, const Schema *first, const Schema *second,
                               unsigned depth) {
  Value properties = schema_properties(reader, first);
  for (uint32_t i = 0; i < properties.count; i += 2) {
    if (!properties.items[i + 1].integer) continue;
    Schema ours, theirs;
    schema_of_property(reader, first, properties.items[i], &ours);
    schema_of_property(reader, second, properties.items[i], &theirs);
    if (are_disjoint(reader, &ours, &theirs, depth + 1)) return true;
  }
  return false;
}

static bool differ_in_every_branch(SchemaReader *reader, const Schema *first, const Schema *second,
                                   unsigned depth) {
  Schema forked = *first;
  Fork fork;
  if (!schema_take_fork(&forked, &fork)) return false;
  for (uint32_t i = 0; i < fork.branches.count; i++) {
    Schema branch = forked;
    schema_add(reader, &branch, &fork.branches.items[i]);
    if (!are_disjoint(reader, &branch, second, depth + 1)) return false;
  }
  return true;
}

static bool are_disjoint(SchemaReader *reader, const Schema *first, const Schema *second, unsigned depth) {
  if (depth > MAX_PROOF_DEPTH || !vm_spend(reader->vm, 64)) return false;
  uint32_t types = schema_types(first) & schema_types(second);
  if (!types || have_disjoint_values(reader->vm, first, second)) return true;
  if (types == TYPE_OBJECT &&
      (differ_in_property(reader, first, second, depth) || differ_in_property(reader, second, first, depth)))
    return true;
  return differ_in_every_branch(reader, first, second, depth) ||
         differ_in_every_branch(reader, second, first, depth);
}

bool schemas_are_disjoint(SchemaReader *reader, const Schema *first, const Schema *second) {
  return are_disjoint(reader, first, second, 0);
}
