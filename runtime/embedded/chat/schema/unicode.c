// The library has no Unicode tables, so a class is its ASCII members and some whole blocks.
#include "runtime/embedded/chat/schema/regex.h"
#include "runtime/embedded/core/support.h"

// clang-format off
static const uint32_t LETTER[] = {
    'A', 'Z', 'a', 'z', 0xC0, 0xD6, 0xD8, 0xF6, 0xF8, 0x2C1, // Latin
    0x388, 0x38A, 0x391, 0x3A1, 0x3A3, 0x3F5, 0x400, 0x481, 0x48A, 0x52F, // Greek and Cyrillic
    0x5D0, 0x5EA, 0x620, 0x64A, 0x904, 0x939, 0xE01, 0xE30, // Hebrew, Arabic, Devanagari and Thai
    0x1E00, 0x1EFF, 0x3041, 0x3096, 0x30A1, 0x30FA, 0x30FC, 0x30FF, 0x4E00, 0x9FEF, 0xAC00, 0xD7A3, 0};
static const uint32_t UPPER[] = {'A', 'Z', 0xC0, 0xD6, 0xD8, 0xDE, 0x391, 0x3A1, 0x3A3, 0x3AB, 0x400, 0x42F, 0};
static const uint32_t LOWER[] = {'a', 'z', 0xDF, 0xF6, 0xF8, 0xFF, 0x3AC, 0x3CE, 0x430, 0x45F, 0};
static const uint32_t MARK[] = {0x300, 0x36F, 0x93E, 0x94F, 0};
static const uint32_t DIGIT[] = {'0', '9', 0};
static const uint32_t PUNCTUATION[] = {
    '!', '#', '%', '*', ',', '/', ':', ';', '?', '@', '[', ']', '_', '_', '{', '{', '}', '}', 0x2010, 0x2027, 0};
static const uint32_t SYMBOL[] = {'$', '$', '+', '+', '<', '>', '^', '^', '`', '`', '|', '|', '~', '~', 0xA2, 0xA6, 0};
static const uint32_t SEPARATOR[] = {' ', ' ', 0xA0, 0xA0, 0};
static const uint32_t HAN[] = {0x4E00, 0x9FEF, 0};
static const uint32_t PICTOGRAPH[] = {
    0x2600, 0x2604, 0x2705, 0x2705, 0x2728, 0x2728, 0x274C, 0x274C, 0x2764, 0x2764, 0x2B50, 0x2B50,
    0x1F300, 0x1F321, 0x1F324, 0x1F393, 0x1F3A0, 0x1F3F0, 0x1F400, 0x1F4FD, 0x1F500, 0x1F53D, 0x1F5FA, 0x1F64F,
    0x1F680, 0x1F6C5, 0x1F90C, 0x1F93A, 0x1F947, 0x1F9FF, 0};
static const uint32_t EMOJI_PART[] = {
    '#', '#', '*', '*', '0', '9', 0x200D, 0x200D, 0x20E3, 0x20E3, 0xFE0F, 0xFE0F, 0x1F1E6, 0x1F1FF, 0x1F3FB, 0x1F3FF, 0};
static const uint32_t FLAG_LETTER[] = {0x1F1E6, 0x1F1FF, 0};
// clang-format on

const uint32_t *unicode_property(Value name) {
  static const struct {
    const char *name;
    const uint32_t *ranges;
  } CLASSES[] = {{"L", LETTER},
                 {"Letter", LETTER},
                 {"Lu", UPPER},
                 {"Ll", LOWER},
                 {"M", MARK},
                 {"N", DIGIT},
                 {"Nd", DIGIT},
                 {"P", PUNCTUATION},
                 {"S", SYMBOL},
                 {"Z", SEPARATOR},
                 {"Zs", SEPARATOR},
                 {"Han", HAN},
                 {"Script=Han", HAN},
                 {"Extended_Pictographic", PICTOGRAPH},
                 {"Emoji_Component", EMOJI_PART},
                 {"Regional_Indicator", FLAG_LETTER}};
  for (size_t i = 0; i < COUNT_OF(CLASSES); i++)
    if (string_is(name, CLASSES[i].name)) return CLASSES[i].ranges;
  return NULL;
}
