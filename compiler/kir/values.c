// Builds values, checking their types and folding what is known at compile time.
#include "compiler/base/half.h"
#include "compiler/kir/builder.h"

static KirType with_scalar(KirType type, KirScalar scalar) {
  type.scalar = (uint8_t)scalar;
  return type;
}

static Value constant(KirScalar scalar, uint32_t bits) {
  Value value = kir_node(KIR_CONSTANT, (KirType){(uint8_t)scalar, 1}, NULL, NULL, NULL);
  value->literal = value->most = bits;
  return value;
}

static Value number_as(KirScalar scalar, double number) {
  if (scalar == KIR_F16) return constant(scalar, half_from_float((float)number));
  return constant(scalar, scalar == KIR_F32 ? float_bits((float)number) : (uint32_t)number);
}

static bool is_constant(Value value) { return value->op == KIR_CONSTANT; }

static bool is_number(Value value, uint32_t number) { return is_constant(value) && value->literal == number; }

Value kir_unsigned(uint32_t number) { return constant(KIR_U32, number); }

Value kir_signed(int number) { return number < 0 ? kir_float(number) : kir_unsigned((uint32_t)number); }

Value kir_float(double number) { return number_as(KIR_F32, number); }

Value truth(bool holds) { return constant(KIR_BOOL, holds); }

Value negation(Value condition) { return choose(condition, truth(false), truth(true)); }

Value kir_read(Variable variable) {
  return kir_node(KIR_READ, variable.slot->type, variable.slot, NULL, NULL);
}

KirType type_of(Value value) { return value->type; }

Value vector(uint32_t lanes, const Value *parts) {
  Value whole = kir_node(KIR_CONSTRUCT, (KirType){parts[0]->type.scalar, (uint8_t)lanes}, NULL, NULL, NULL);
  for (uint32_t i = 0; i < lanes; i++) whole->operands[i] = parts[i];
  return lanes == 1 ? whole->operands[0] : whole;
}

Value kir_match(Value value, KirType type) {
  if (is_constant(value) && value->type.scalar != type.scalar) {
    double number = value->type.scalar == KIR_F32 ? (double)float_from_bits(value->literal) : value->literal;
    value = number_as(type.scalar, number);
  }
  if (type.use != KIR_NOT_MATRIX && value->type.use == KIR_NOT_MATRIX)
    value = kir_node(KIR_CONSTRUCT, type, value, NULL, NULL);
  if (value->type.lanes < type.lanes) value = vector(type.lanes, (Value[]){value, value, value, value});
  kir_require(kir_same_type(value->type, type), "the operands' types differ");
  return value;
}

Value filled(KirType type, double number) { return kir_match(number_as(type.scalar, number), type); }

// The type that two operands meet in.
static KirType common_type(Value a, Value b) {
  bool b_leads = is_constant(a) && (!is_constant(b) || b->type.scalar == KIR_F32);
  KirType type = b_leads ? b->type : a->type;
  if (b->type.lanes > type.lanes) type.lanes = b->type.lanes;
  return type;
}

static uint32_t evaluate(KirOp op, uint32_t a, uint32_t b) {
  switch (op) {
  case KIR_ADD: return a + b;
  case KIR_SUBTRACT: return a - b;
  case KIR_MULTIPLY: return a * b;
  case KIR_DIVIDE: return a / b;
  case KIR_REMAINDER: return a % b;
  case KIR_MIN: return a < b ? a : b;
  case KIR_MAX: return a > b ? a : b;
  case KIR_AND: return a & b;
  case KIR_OR: return a | b;
  case KIR_XOR: return a ^ b;
  case KIR_SHIFT_LEFT: return a << b;
  case KIR_SHIFT_RIGHT: return a >> b;
  case KIR_LESS: return a < b;
  case KIR_LESS_EQUAL: return a <= b;
  case KIR_EQUAL: return a == b;
  default: return a != b;
  }
}

static uint32_t upper_bound(KirOp op, Value a, Value b) {
  uint64_t most = UINT32_MAX;
  if (op == KIR_ADD) most = (uint64_t)a->most + b->most;
  if (op == KIR_MULTIPLY) most = (uint64_t)a->most * b->most;
  if (op == KIR_MIN || op == KIR_AND) most = evaluate(KIR_MIN, a->most, b->most);
  if (is_constant(b) && (op == KIR_DIVIDE || op == KIR_SHIFT_RIGHT)) most = evaluate(op, a->most, b->literal);
  if (is_constant(b) && op == KIR_REMAINDER) most = b->literal - 1;
  return most < UINT32_MAX ? (uint32_t)most : UINT32_MAX;
}

static uint32_t least(Value value) { return is_constant(value) ? value->literal : 0; }

// The result of an unsigned operation if it needs no code, else NULL.
static Value fold_unsigned(KirOp op, Value a, Value b) {
  switch (op) {
  case KIR_ADD: return is_number(a, 0) ? b : is_number(b, 0) ? a : NULL;
  case KIR_SUBTRACT:
  case KIR_SHIFT_LEFT:
  case KIR_SHIFT_RIGHT: return is_number(b, 0) ? a : NULL;
  case KIR_MULTIPLY: return is_number(a, 1) ? b : is_number(b, 1) ? a : NULL;
  case KIR_DIVIDE: return is_number(b, 1) ? a : NULL;
  case KIR_REMAINDER: return a->most < least(b) ? a : NULL;
  case KIR_MIN: return a->most <= least(b) ? a : NULL;
  case KIR_LESS: return a->most < least(b) ? truth(true) : least(a) >= b->most ? truth(false) : NULL;
  case KIR_LESS_EQUAL: return a->most <= least(b) ? truth(true) : least(a) > b->most ? truth(false) : NULL;
  default: return NULL;
  }
}

// Moves constant terms outwards, so that drivers see which addresses differ by a constant. NULL if none.
static Value hoist_offset(KirOp op, Value a, Value b) {
  if (op == KIR_ADD && (is_constant(a) || (kir_is_offset(b) && !kir_is_offset(a))))
    return kir_binary(op, b, a);
  if (!kir_is_offset(a)) return NULL;
  Value rest = a->operands[0], offset = a->operands[1];
  if (op == KIR_ADD) return is_constant(b) ? add(rest, add(offset, b)) : add(add(rest, b), offset);
  if (!is_constant(b)) return NULL;
  if (op == KIR_MULTIPLY) return add(mul(rest, b), mul(offset, b));
  if (a->most == UINT32_MAX) return NULL; // the sum may have wrapped
  if (op == KIR_DIVIDE && offset->literal % b->literal == 0) return add(quot(rest, b), quot(offset, b));
  if (op == KIR_REMAINDER && offset->literal % b->literal == 0) return rem(rest, b);
  return NULL;
}

static Value fold_logic(KirOp op, Value a, Value b) {
  uint32_t neutral = op == KIR_AND;
  if (is_constant(a)) return a->literal == neutral ? b : a;
  if (is_constant(b)) return b->literal == neutral ? a : b;
  return NULL;
}

Value kir_binary(KirOp op, Value a, Value b) {
  KirType type = common_type(a, b);
  a = kir_match(a, type);
  b = kir_match(b, type);
  KirType result = op >= KIR_LESS ? with_scalar(type, KIR_BOOL) : type;
  Value folded = NULL;
  if (kir_same_type(type, BOOL)) folded = fold_logic(op, a, b);
  if (kir_same_type(type, U32))
    folded = is_constant(a) && is_constant(b) ? constant(result.scalar, evaluate(op, a->literal, b->literal))
                                              : fold_unsigned(op, a, b);
  if (!folded && kir_same_type(type, U32)) folded = hoist_offset(op, a, b);
  if (folded) return folded;
  Value value = kir_node(op, result, a, b, NULL);
  if (kir_same_type(result, U32)) value->most = upper_bound(op, a, b);
  return value->most ? value : kir_unsigned(0);
}

Value kir_unary(KirOp op, Value a) { return kir_node(op, a->type, a, NULL, NULL); }

Value kir_fma(Value a, Value b, Value c) {
  KirType type = common_type(a, b);
  if (type.scalar == KIR_U32) return add(mul(a, b), c);
  if (c->type.lanes > type.lanes) type.lanes = c->type.lanes;
  return kir_node(KIR_FMA, type, kir_match(a, type), kir_match(b, type), kir_match(c, type));
}

Value dot_bytes(Value a, Value b, Value sum) {
  return kir_node(KIR_DOT_BYTES, U32, kir_match(a, U32), kir_match(b, U32), kir_match(sum, U32));
}

Value kir_choose(Value condition, Value yes, Value no) {
  KirType type = common_type(yes, no);
  if (is_constant(condition)) return kir_match(condition->literal ? yes : no, type);
  condition = kir_match(condition, with_scalar(type, KIR_BOOL));
  return kir_node(KIR_CHOOSE, type, condition, kir_match(yes, type), kir_match(no, type));
}

Value kir_convert(KirScalar scalar, Value value) {
  return kir_node(KIR_CONVERT, with_scalar(value->type, scalar), value, NULL, NULL);
}

Value kir_bitcast(KirType type, Value value) {
  kir_require(kir_type_size(type) == kir_type_size(value->type), "a bitcast changes the size");
  if (value->op == KIR_BITCAST) value = value->operands[0];
  return kir_same_type(type, value->type) ? value : kir_node(KIR_BITCAST, type, value, NULL, NULL);
}

Value pack_halves(Value pair) { return kir_node(KIR_PACK_HALVES, U32, pair, NULL, NULL); }

Value unpack_halves(Value word) { return kir_node(KIR_UNPACK_HALVES, F32X2, word, NULL, NULL); }

Value kir_part(Value whole, uint32_t index) {
  bool is_matrix = whole->type.use != KIR_NOT_MATRIX;
  kir_require(is_matrix || index < whole->type.lanes, "the vector has no such part");
  if (!is_matrix && whole->type.lanes == 1) return whole;
  if (!is_matrix && whole->op == KIR_CONSTRUCT) return whole->operands[index];
  Value value = kir_node(KIR_EXTRACT, (KirType){whole->type.scalar, 1}, whole, NULL, NULL);
  value->literal = index;
  return value;
}

Value with_part(Value whole, uint32_t index, Value replacement) {
  Value value = kir_node(KIR_INSERT, whole->type, replacement, whole, NULL);
  value->literal = index;
  return value;
}

Value built_in(KirBuiltIn which, uint32_t count) {
  if (count == 1) return kir_unsigned(0);
  Value value = kir_node(KIR_BUILT_IN, U32, NULL, NULL, NULL);
  value->literal = which;
  value->most = count - 1;
  Value disguise = kir_builder()->lane_disguise;
  if (which != KIR_LANE || !disguise) return value;
  return bit_and(bit_xor(value, disguise), count - 1);
}

void disguise_lane(Value zero) { kir_builder()->lane_disguise = zero; }

Value parameter(uint32_t index) {
  kir_require(index < KIR_PARAMETER_COUNT, "there is no such parameter");
  Value value = kir_node(KIR_PARAMETER, U32, NULL, NULL, NULL);
  value->literal = index;
  return value;
}

Value in_register(uint32_t number) {
  return sub(number, shr(add(built_in(KIR_THREAD, 0), parameter(0)), 31));
}

Value subgroup_reduce(KirOp op, Value value) {
  KirOp reduction = op == KIR_ADD ? KIR_SUBGROUP_ADD : op == KIR_MIN ? KIR_SUBGROUP_MIN : KIR_SUBGROUP_MAX;
  return kir_unary(reduction, value);
}

Value shuffle(Value value, Value lane) { return kir_node(KIR_SHUFFLE, value->type, value, lane, NULL); }

Value shuffle_xor(Value value, uint32_t mask) {
  return kir_node(KIR_SHUFFLE_XOR, value->type, value, kir_unsigned(mask), NULL);
}

Value matrix_multiply_add(Value a, Value b, Value sum) {
  kir_require(a->type.columns == b->type.rows && a->type.rows == sum->type.rows &&
                  b->type.columns == sum->type.columns,
              "the matrices' shapes do not fit");
  return kir_node(KIR_MATRIX_MULTIPLY_ADD, sum->type, a, b, sum);
}
