#include "compiler/document/scalar.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

json_t *scalar_value(const char *text) {
  if (!text[0] || !strcmp(text, "~") || !strcasecmp(text, "null")) return json_null();
  if (!strcasecmp(text, "true")) return json_true();
  if (!strcasecmp(text, "false")) return json_false();
  if (text[strspn(text, "0123456789+-.eE")]) return json_string(text);

  char *end;
  errno = 0;
  long long integer = strtoll(text, &end, 10);
  if (!*end && !errno) return json_integer(integer);
  errno = 0;
  double real = strtod(text, &end);
  return !*end && !errno ? json_real(real) : json_string(text);
}
