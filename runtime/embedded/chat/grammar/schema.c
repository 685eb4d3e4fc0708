// What a Schema's conjuncts ask for together.
#include "runtime/embedded/chat/grammar/schema.h"

#include "runtime/embedded/core/support.h"

#include <math.h>

enum { MAX_REFERENCE_DEPTH = 32, STEPS_PER_KEYWORD = 32, FEW_BRANCHES = 32 };

static void add_conjunct(SchemaReader *reader, Schema *schema, const Value *source) {
  // One whose branch has been chosen is added again, so that a branch which leads back to it is noticed.
  for (uint32_t i = 0; i < schema->count; i++)
    if (schema->conjuncts[i].source == source && !schema->conjuncts[i].settled) return;
  if (schema->count == MAX_CONJUNCTS)
    document_refuse(&reader->document, source, ANNOTATION,
                    "refers to itself, or is one of over 32 that apply to one value");
  else
    schema->conjuncts[schema->count++] = (Conjunct){source};
}

// The types of the values on which a schema sets a condition, apart from its `type` and what is unfolded.
static uint32_t types_concerned(const Value *source) {
  uint32_t types = 0;
  for (uint32_t i = 0; source->type == VALUE_DICT && i < source->count; i += 2) {
    Keyword keyword = keyword_named(source->items[i]);
    if (keyword != KEYWORD_TYPE && keyword != KEYWORD_REF && keyword != KEYWORD_ALL_OF)
      types |= keyword_types(keyword);
  }
  return types;
}

static void unfold(SchemaReader *reader, Schema *schema, const Value *source, unsigned depth) {
  if (depth > MAX_REFERENCE_DEPTH)
    document_refuse(&reader->document, source, ANNOTATION,
                    "refers to itself, or is behind over 32 of $ref and allOf");
  if (!vm_spend(reader->vm, 1 + (uint64_t)source->count / 2 * STEPS_PER_KEYWORD)) return;
  const Value *reference = keyword_in(source, KEYWORD_REF), *all = keyword_in(source, KEYWORD_ALL_OF);
  const Value *target = reference ? document_resolve(&reader->document, *reference) : NULL;
  if (target) unfold(reader, schema, target, depth + 1);
  for (uint32_t i = 0; all && i < all->count; i++) unfold(reader, schema, &all->items[i], depth + 1);
  if (types_declared(source) != TYPE_ANY || types_concerned(source)) add_conjunct(reader, schema, source);
}

void schema_add(SchemaReader *reader, Schema *schema, const Value *source) {
  if (source) unfold(reader, schema, source, 0);
}

const Value *schema_find(const Schema *schema, Keyword keyword) {
  const Value *found = NULL;
  for (uint32_t i = 0; i < schema->count && !found; i++) found = schema_get(schema, i, keyword);
  return found;
}

const Value *schema_take_fork(Schema *schema) {
  for (uint32_t i = 0; i < 2 * schema->count; i++) {
    Conjunct *conjunct = &schema->conjuncts[i / 2];
    const Value *branches = schema_get(schema, i / 2, i % 2 ? KEYWORD_ONE_OF : KEYWORD_ANY_OF);
    if (!branches || conjunct->settled >> i % 2 & 1) continue;
    conjunct->settled |= 1U << i % 2;
    return branches;
  }
  return NULL;
}

bool schema_negated(SchemaReader *reader, const Schema *schema, uint32_t conjunct, Schema *negated) {
  const Value *source = schema_get(schema, conjunct, KEYWORD_NOT);
  negated->count = 0;
  schema_add(reader, negated, source);
  for (Keyword keyword = KEYWORD_ANY_OF; keyword <= KEYWORD_IF; keyword++)
    if (schema_find(negated, keyword)) return false;
  return source != NULL;
}

uint32_t schema_types(SchemaReader *reader, const Schema *schema) {
  uint32_t types = TYPE_ANY;
  for (uint32_t i = 0; i < schema->count; i++) {
    types &= types_declared(schema->conjuncts[i].source);
    Schema negated;
    if (!schema_negated(reader, schema, i, &negated)) continue;
    uint32_t ruled_out = TYPE_ANY;
    for (const Conjunct *each = negated.conjuncts; each < negated.conjuncts + negated.count; each++)
      ruled_out &= types_declared(each->source) & ~types_concerned(each->source);
    types &= ~ruled_out;
  }
  return types;
}

// The branch that was chosen is among the conjuncts, so trying the others again for each would be quadratic.
// Only a short oneOf is worth that, to learn whether they overlap.
static const Value *chosen_fork(const Conjunct *conjunct) {
  if (conjunct->settled & 1) return keyword_in(conjunct->source, KEYWORD_ANY_OF);
  const Value *branches = conjunct->settled ? keyword_in(conjunct->source, KEYWORD_ONE_OF) : NULL;
  return branches && branches->count > FEW_BRANCHES ? branches : NULL;
}

bool schema_allows(SchemaReader *reader, const Schema *schema, const Value *value, const Value *granted) {
  for (const Conjunct *each = schema->conjuncts; each < schema->conjuncts + schema->count; each++) {
    const Value *fork = chosen_fork(each);
    if (!document_allows(&reader->document, each->source, value, fork ? fork : granted, &(Breach){0}))
      return false;
  }
  return true;
}

Value schema_values(SchemaReader *reader, const Schema *schema) {
  const Value *constant = schema_find(schema, KEYWORD_CONST);
  const Value *list = constant ? constant : schema_find(schema, KEYWORD_ENUM);
  if (!list) return value_undefined();
  uint32_t base = reader->vm->height;
  for (uint32_t i = 0; i < (constant ? 1 : list->count) && vm_spend(reader->vm, 16); i++) {
    const Value *value = constant ? constant : &list->items[i];
    if (schema_allows(reader, schema, value, list)) vm_push(reader->vm, *value);
  }
  return vm_collect(reader->vm, VALUE_LIST, base);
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

// The keyword's number in one conjunct, times `sign`; or -INFINITY.
static double signed_bound(const Schema *schema, uint32_t conjunct, Keyword keyword, int sign) {
  const Value *value = schema_get(schema, conjunct, keyword);
  return value && value->type != VALUE_BOOLEAN ? sign * number_of(*value) : -INFINITY;
}

// The greatest inclusive bound, times `sign`. `open_keyword` is ANNOTATION for counts.
static double tightest(const Schema *schema, Keyword keyword, Keyword open_keyword, int sign) {
  double bound = -INFINITY;
  for (uint32_t i = 0; i < schema->count; i++) {
    double closed = signed_bound(schema, i, keyword, sign), open = -INFINITY;
    const Value *flag = open_keyword == ANNOTATION ? NULL : schema_get(schema, i, open_keyword);
    if (flag)
      open = next_above(flag->type == VALUE_BOOLEAN && flag->integer
                            ? closed
                            : signed_bound(schema, i, open_keyword, sign));
    bound = larger(bound, larger(closed, open));
  }
  return bound;
}

void schema_counts(const Schema *schema, Keyword min_keyword, Keyword max_keyword, uint32_t *least,
                   uint32_t *most) {
  double low = tightest(schema, min_keyword, ANNOTATION, 1),
         high = -tightest(schema, max_keyword, ANNOTATION, -1);
  *least = low < 0 ? 0 : (uint32_t)smaller(low, UNBOUNDED);
  *most = (uint32_t)smaller(high, UNBOUNDED);
}

void schema_bounds(const Schema *schema, double *low, double *high) {
  *low = tightest(schema, KEYWORD_MINIMUM, KEYWORD_EXCLUSIVE_MINIMUM, 1);
  *high = -tightest(schema, KEYWORD_MAXIMUM, KEYWORD_EXCLUSIVE_MAXIMUM, -1);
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
    const Value *declared = schema_get(schema, i, KEYWORD_PROPERTIES);
    for (uint32_t p = 0; declared && p < declared->count; p += 2)
      push_property(vm, declared->items[p], false);
  }
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *required = schema_get(schema, i, KEYWORD_REQUIRED),
                *discriminator = schema_get(schema, i, KEYWORD_DISCRIMINATOR);
    const Value *tag = discriminator ? dict_member(*discriminator, "propertyName") : NULL;
    for (uint32_t p = 0; required && p < required->count; p++) push_property(vm, required->items[p], true);
    if (tag && tag->type == VALUE_STRING) push_property(vm, *tag, true);
  }
  return vm_collect(vm, VALUE_DICT, base);
}

void schema_of_property(SchemaReader *reader, const Schema *schema, Value name, Schema *property) {
  property->count = 0;
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *declared = schema_get(schema, i, KEYWORD_PROPERTIES),
                *patterns = schema_get(schema, i, KEYWORD_PATTERN_PROPERTIES);
    const Value *own = declared ? dict_find(reader->vm, *declared, name) : NULL;
    bool is_additional = !own;
    for (uint32_t p = 0; patterns && p < patterns->count; p += 2) {
      if (!document_matches(&reader->document, &patterns->items[p], name)) continue;
      schema_add(reader, property, &patterns->items[p + 1]);
      is_additional = false;
    }
    schema_add(reader, property, is_additional ? schema_get(schema, i, KEYWORD_ADDITIONAL_PROPERTIES) : own);
  }
}

uint32_t schema_prefix_count(const Schema *schema) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < schema->count; i++)
    count = larger(count, prefix_count(schema->conjuncts[i].source));
  return count;
}

void schema_of_item(SchemaReader *reader, const Schema *schema, uint32_t index, Schema *item) {
  item->count = 0;
  for (uint32_t i = 0; i < schema->count; i++)
    schema_add(reader, item, schema_of_index(schema->conjuncts[i].source, index));
}
