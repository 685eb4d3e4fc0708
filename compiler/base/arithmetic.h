// The compiler's f32 arithmetic. The source fixes the order of every sum, and nothing comes from libm but
// the square root, so any compiler and any vector width give the same bits.
#pragma once

#include "compiler/base/half.h"
#include "compiler/base/wide.h"

#include <stddef.h>

#define INLINED static inline __attribute__((always_inline))

enum { LANES = 8 };

// Eight floats, at any float's address.
typedef float Lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

INLINED float dot(const float *a, const float *b, size_t count) {
  Lanes sums = {0};
  size_t i = 0;
  for (; i + LANES <= count; i += LANES) sums += *(const Lanes *)(a + i) * *(const Lanes *)(b + i);
  float sum = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
  for (; i < count; i++) sum += a[i] * b[i];
  return sum;
}

INLINED void add_scaled(float *sums, const float *values, float scale, size_t count) {
  size_t i = 0;
  for (; i + LANES <= count; i += LANES) *(Lanes *)(sums + i) += *(const Lanes *)(values + i) * scale;
  for (; i < count; i++) sums[i] += values[i] * scale;
}

INLINED float select_float(int condition, float yes, float no) {
  return float_from_bits(select_bits(condition, float_bits(yes), float_bits(no)));
}

// A NaN gives `least`.
INLINED float nearest_whole(float value, float least, float most) {
  value = select_float(value > least, value, least);
  return (select_float(value < most, value, most) + 0x1.8p23F) - 0x1.8p23F;
}

// e^x, with x held within ±60 so that products of the result stay clear of slow subnormal numbers.
INLINED float exponential(float x) {
  uint32_t magnitude = float_bits(x) & 0x7fffffffU, limit = float_bits(60);
  int beyond = (magnitude > limit) & (magnitude <= 0x7f800000U);
  x = float_from_bits(select_bits(beyond, (float_bits(x) & 0x80000000U) | limit, float_bits(x)));
  float shifted = x * 1.44269504F + 0x1.8p23F, doublings = shifted - 0x1.8p23F;
  float rest = (x - doublings * 0.693359375F) + doublings * 2.12194440e-4F;
  float tail = 1.0F / 24 + rest * (1.0F / 120 + rest * (1.0F / 720 + rest * (1.0F / 5040)));
  float series = 1 + rest * (1 + rest * (0.5F + rest * (1.0F / 6 + rest * tail)));
  return series * float_from_bits((float_bits(shifted) + 127) << 23);
}

INLINED float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

INLINED void softmax(float *values, size_t count) {
  float peak = values[0];
  for (size_t i = 1; i < count; i++) peak = values[i] > peak ? values[i] : peak;
  for (size_t i = 0; i < count; i++) values[i] = exponential(values[i] - peak);
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += values[i];
  float scale = (float)(1 / sum);
  for (size_t i = 0; i < count; i++) values[i] *= scale;
}
