#include "compiler/base/series.h"

#include <stdint.h>

static const double two_pi = 6.283185307179586, ln_2 = 0.6931471805599453;

double series_log(double x) {
  int halvings = 0;
  for (; x > 1.5; halvings++) x /= 2;
  for (; x < 0.75; halvings--) x *= 2;
  double ratio = (x - 1) / (x + 1), power = ratio, sum = 0;
  for (int n = 1; n < 32; n += 2) {
    sum += power / n;
    power *= ratio * ratio;
  }
  return 2 * sum + halvings * ln_2;
}

double series_exp(double x) {
  int doublings = (int)(x / ln_2);
  double rest = x - doublings * ln_2, term = 1, sum = 1;
  for (int n = 1; n < 24; n++) {
    term *= rest / n;
    sum += term;
  }
  for (; doublings > 0; doublings--) sum *= 2;
  for (; doublings < 0; doublings++) sum /= 2;
  return sum;
}

void series_cosine_and_sine(double angle, float result[2]) {
  angle -= two_pi * (double)(int64_t)(angle / two_pi + 0.5);
  double sums[2] = {0, 0}, term = 1;
  for (int n = 0; n < 26; n++) {
    sums[n % 2] += n % 4 < 2 ? term : -term;
    term *= angle / (n + 1);
  }
  result[0] = (float)sums[0];
  result[1] = (float)sums[1];
}
