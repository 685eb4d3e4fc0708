// Each pattern is the everyday part of its format, which every validator accepts.
#include "runtime/embedded/chat/grammar/pattern.h"
#include "runtime/embedded/chat/template/text.h"

#include <string.h>

#define LEAP_YEAR "(\\d\\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(([1-9]\\d\\d\\d|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])-" DAY "|" LEAP_YEAR "-02-29)"
#define HOUR_AND_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR_AND_MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" HOUR_AND_MINUTE ")"
#define COUNT "\\d{1,6}"
#define CLOCK_SPAN "T(" COUNT "H(" COUNT "M(" COUNT "S)?)?|" COUNT "M(" COUNT "S)?|" COUNT "S)"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define HOST "([a-z0-9]+(-[a-z0-9]+)*\\.)+[a-z]{2,}"
#define URL_TEXT "([\\w.~!$&'()*+,;=:@/?-]|%" HEX HEX ")*"

// Names and patterns in turn.
static const char FORMATS[] =
    "date\0^" DATE "$\0"
    "time\0^" TIME "$\0"
    "date-time\0^" DATE "T" TIME "$\0"
    "duration\0^P(" COUNT "W|" COUNT "D(" CLOCK_SPAN ")?|" CLOCK_SPAN ")$\0"
    "uuid\0^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$\0"
    "ipv4\0^(" OCTET "\\.){3}" OCTET "$\0"
    "email\0^[\\w+-]+(\\.[\\w+-]+)*@" HOST "$\0"
    "uri\0^https?://(localhost|" HOST ")(:[1-9]\\d{0,3})?([/?]" URL_TEXT ")?(#" URL_TEXT ")?$\0";

const char *pattern_of_format(Value format) {
  for (const char *name = FORMATS, *pattern; *name; name = pattern + strlen(pattern) + 1) {
    pattern = name + strlen(name) + 1;
    if (string_is(format, name)) return pattern;
  }
  return NULL;
}
