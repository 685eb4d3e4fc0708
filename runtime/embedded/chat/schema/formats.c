// The formats of JSON Schema, pydantic and zod that a pattern can describe.
#include "runtime/embedded/chat/schema/regex.h"
#include "runtime/embedded/core/support.h"

#define LEAP_YEAR "(\\d\\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(([1-9]\\d\\d\\d|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])-" DAY "|" LEAP_YEAR "-02-29)"
#define HOUR_AND_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME(digits) HOUR_AND_MINUTE ":[0-5]\\d(\\.\\d" digits ")?(Z|[+-]" HOUR_AND_MINUTE ")"
#define COUNT "\\d{1,6}"
#define CLOCK_SPAN "T(" COUNT "H(" COUNT "M(" COUNT "S)?)?|" COUNT "M(" COUNT "S)?|" COUNT "S)"
#define SPAN "\\d+([.,]\\d+)?"

#define HEX "[0-9a-fA-F]"
#define UUID(version) "^" HEX "{8}-" HEX "{4}-" version HEX "{3}-[89abAB]" HEX "{3}-" HEX "{12}$"
#define BASE64(digit, padding) "^(" digit "{4})*(" digit "{2}(==)" padding "|" digit "{3}=" padding ")?$"

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 "(" OCTET "\\.){3}" OCTET
#define PREFIX4 "/(3[0-2]|[12]?\\d)"
#define H16 HEX "{1,4}"
#define AROUND_GAP(before, after) "|(" H16 ":){" before "}(:" H16 "){1," after "}"
#define IPV6                                                                                                 \
  "((" H16 ":){7}" H16 "|(" H16 ":){1,7}:|::|:(:" H16 "){1,7}" AROUND_GAP("1", "6") AROUND_GAP("2", "5")     \
      AROUND_GAP("3", "4") AROUND_GAP("4", "3") AROUND_GAP("5", "2") AROUND_GAP("6", "1") "|::(ffff:)?" IPV4 \
                                                                                          ")"
#define PREFIX6 "/(12[0-8]|1[01]\\d|[1-9]?\\d)"

#define HOST "([a-z0-9]+(-[a-z0-9]+)*\\.)+[a-z]{2,}"
#define LABEL "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
#define URL_TEXT "([\\w.~!$&'()*+,;=:@/?-]|%" HEX HEX ")*"
#define URL "https?://(localhost|" HOST ")(:[1-9]\\d{0,3})?([/?]" URL_TEXT ")?(#" URL_TEXT ")?"
#define URI_TEXT "(//\\[[0-9a-fA-F:.]+\\])?" URL_TEXT "(#" URL_TEXT ")?"

static const struct {
  const char *names; // each between spaces
  const char *everyday, *whole;
} FORMATS[] = {
    {" date ", "^" DATE "$"},
    {" time ", "^" TIME("{1,9}") "$", "(?i)^" TIME("+") "$"},
    {" date-time ", "^" DATE "T" TIME("{1,9}") "$", "(?i)^" DATE "T" TIME("+") "$"},
    {" duration ", "^P(" COUNT "W|" COUNT "D(" CLOCK_SPAN ")?|" CLOCK_SPAN ")$",
     "^-?P(?=.)(" SPAN "[YMWD])*(T(" SPAN "[HMS])+)?$"},
    {" uuid ", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$"},
    {" uuid1 ", UUID("1")},
    {" uuid3 ", UUID("3")},
    {" uuid4 ", UUID("4")},
    {" uuid5 ", UUID("5")},
    {" uuid6 ", UUID("6")},
    {" uuid7 ", UUID("7")},
    {" uuid8 ", UUID("8")},
    {" ipv4 ", "^" IPV4 "$"},
    {" ipv6 ", "^" IPV6 "$"},
    {" ipvanyaddress ", "^(" IPV4 "|" IPV6 ")$"},
    {" ipv4interface ipv4network ", "^" IPV4 "(" PREFIX4 ")?$"},
    {" ipv6interface ipv6network ", "^" IPV6 "(" PREFIX6 ")?$"},
    {" ipvanyinterface ipvanynetwork ", "^(" IPV4 "(" PREFIX4 ")?|" IPV6 "(" PREFIX6 ")?)$"},
    {" hostname ", "^" LABEL "(\\." LABEL ")*$", "(?i)^" LABEL "(\\." LABEL ")*\\.?$"},
    {" email idn-email ", "^[\\w+-]+(\\.[\\w+-]+)*@" HOST "$", "^[^@\\s]+@[^@\\s]+$"},
    {" uri url ", "^" URL "$", "^[a-zA-Z][a-zA-Z0-9+.-]*:" URI_TEXT "$"},
    {" uri-reference ", "^(" URL "|([\\w.~-]*/" URL_TEXT "|[\\w.~-]*)(#" URL_TEXT ")?)$",
     "^([a-zA-Z][a-zA-Z0-9+.-]*:)?" URI_TEXT "$"},
    {" json-pointer ", "^(/([^~/]|~[01])*)*$"},
    {" base64 byte ", BASE64("[A-Za-z0-9+/]", "")},
    {" base64url ", BASE64("[\\w-]", ""), BASE64("[\\w-]", "?")},
    {" fraction ", "^-?\\d+(/[1-9]\\d*|\\.\\d+)?$"},
};

static bool is_among(Value name, const char *names) {
  for (const char *at = names + 1; *at; at += strcspn(at, " ") + 1) {
    uint32_t same = 0;
    while (same < name.count && at[same] != ' ' && code_of(name.chars[same]) == (uint8_t)at[same]) same++;
    if (same == name.count && at[same] == ' ') return true;
  }
  return false;
}

const char *pattern_of_format(Value format, bool is_everyday) {
  for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
    if (is_among(format, FORMATS[i].names))
      return is_everyday || !FORMATS[i].whole ? FORMATS[i].everyday : FORMATS[i].whole;
  return NULL;
}
