#include "compiler/template/jinja_lexer.h"

#include "runtime/embedded/chat/template/characters.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  Arena *arena;
  Error *error;
  const char *source, *at;
  const char *counted; // `line` is the line of this place
  unsigned line;
  LIST(JinjaToken) tokens;
} Lexer;

static unsigned current_line(Lexer *lexer) {
  for (; lexer->counted < lexer->at; lexer->counted++) lexer->line += *lexer->counted == '\n';
  return lexer->line;
}

static bool fail_here(Lexer *lexer, const char *problem) {
  return fail(lexer->error, "line %u: %s", current_line(lexer), problem);
}

static void add_token(Lexer *lexer, JinjaTokenKind kind, const void *text, size_t size) {
  char *copy = NEW(lexer->arena, char, size + 1);
  if (size) memcpy(copy, text, size);
  PUSH(lexer->arena, lexer->tokens, (JinjaToken){kind, current_line(lexer), copy, size});
}

static bool accept(const char **at, const char *word) {
  size_t size = strlen(word);
  if (strncmp(*at, word, size) != 0) return false;
  *at += size;
  return true;
}

static size_t space_length(const char *at) {
  uint32_t code = 0;
  size_t length = utf8_decode(at, strnlen(at, UTF8_MAX_SIZE), &code);
  return length && chat_is_space(code) ? length : 0;
}

static const char *after_spaces(const char *at) {
  while (space_length(at)) at += space_length(at);
  return at;
}

// Like Jinja, turns every line ending into \n and drops a final one.
static bool normalize(Lexer *lexer, const char *source) {
  size_t size = strlen(source), used = 0;
  char *copy = NEW(lexer->arena, char, size + 1);
  lexer->source = lexer->at = lexer->counted = copy;
  for (size_t at = 0, length = 0; at < size; at += length) {
    uint32_t code = 0;
    length = utf8_decode(source + at, size - at, &code);
    if (!length) {
      lexer->at = copy + used;
      return fail_here(lexer, "the template is not valid UTF-8");
    }
    if (code == '\r' && source[at + 1] == '\n') continue;
    used += utf8_encode(code == '\r' ? '\n' : code, copy + used);
  }
  if (used && copy[used - 1] == '\n') copy[used - 1] = '\0';
  return true;
}

// Where the text from `begin` ends, once the tag that follows it has taken its spaces.
static const char *trimmed_end(const Lexer *lexer, const char *begin, const char *tag) {
  if (!*tag || tag[2] == '+') return tag;
  const char *spaces = begin;
  for (const char *at = after_spaces(begin); at < tag; at = after_spaces(at + 1)) spaces = at + 1;
  if (tag[2] == '-') return spaces;
  if (tag[1] == '{') return tag;

  const char *line = tag;
  while (line > spaces && line[-1] != '\n') line--;
  return line == lexer->source || line[-1] == '\n' ? line : tag;
}

static void add_text_before(Lexer *lexer, const char *tag) {
  const char *end = trimmed_end(lexer, lexer->at, tag);
  if (end > lexer->at) add_token(lexer, JINJA_TOKEN_TEXT, lexer->at, (size_t)(end - lexer->at));
  lexer->at = tag;
}

static const char *after_opener(const char *tag) { return tag + (tag[2] == '-' || tag[2] == '+' ? 3 : 2); }

// Moves past `closer`, and the spaces that it takes, if it comes next.
static bool accept_closer(const char **at, const char *closer, bool trims_newline) {
  char sign = **at;
  bool has_sign = sign == '-' || (sign == '+' && trims_newline);
  const char *end = *at + has_sign;
  if (!accept(&end, closer)) return false;
  if (sign == '-') end = after_spaces(end);
  if (!has_sign && trims_newline) accept(&end, "\n");
  *at = end;
  return true;
}

static bool read_code(const char **at, int digits, uint32_t *code) {
  for (*code = 0; digits > 0; digits--, ++*at) {
    uint32_t digit = hex_digit_value((uint8_t) * *at);
    if (digit > 15) return false;
    *code = *code << 4 | digit;
  }
  return is_scalar_value(*code);
}

// Reads what follows a backslash, by Python's rules.
static bool lex_escape(Lexer *lexer, const char **at, Bytes *text) {
  static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
  const char *letter = **at ? strchr(letters, **at) : NULL;
  uint32_t code = '\\'; // an unknown escape stays as it is
  bool valid = true;
  if (accept(at, "\n")) return true;
  if (letter) {
    code = (uint8_t)meanings[letter - letters];
    ++*at;
  } else if (**at >= '0' && **at <= '7') {
    code = 0;
    for (int i = 0; i < 3 && **at >= '0' && **at <= '7'; i++, ++*at) code = code * 8 + (uint32_t)(**at - '0');
  } else if (accept(at, "x")) {
    valid = read_code(at, 2, &code);
  } else if (accept(at, "u")) {
    valid = read_code(at, 4, &code);
  } else if (accept(at, "U")) {
    valid = read_code(at, 8, &code);
  } else {
    valid = **at != 'N';
  }
  if (!valid) return fail_here(lexer, "a string has an escape that is not supported");
  char bytes[UTF8_MAX_SIZE];
  bytes_append(lexer->arena, text, bytes, utf8_encode(code, bytes));
  return true;
}

static bool lex_string(Lexer *lexer) {
  Bytes text = {0};
  const char *at = lexer->at + 1;
  while (*at != *lexer->at) {
    if (!*at) return fail_here(lexer, "a string is not closed");
    if (!accept(&at, "\\"))
      bytes_append(lexer->arena, &text, at++, 1);
    else if (!lex_escape(lexer, &at, &text))
      return false;
  }
  add_token(lexer, JINJA_TOKEN_STRING, text.items, text.count);
  lexer->at = at + 1;
  return true;
}

static const char *after_digits(const char *at) {
  while (is_digit(*at) || (*at == '_' && is_digit(at[1]))) at++;
  return at;
}

static bool lex_number(Lexer *lexer) {
  const char *whole_end = after_digits(lexer->at), *end = whole_end;
  if (lexer->at[-1] != '.') { // a.0.1 is two subscripts
    if (*end == '.' && is_digit(end[1])) end = after_digits(end + 1);
    bool has_exponent = *end == 'e' || *end == 'E';
    const char *digits = has_exponent && (end[1] == '+' || end[1] == '-') ? end + 2 : end + 1;
    if (has_exponent && is_digit(*digits)) end = after_digits(digits);
  }
  char *text = NEW(lexer->arena, char, (size_t)(end - lexer->at) + 1);
  size_t size = 0;
  for (const char *at = lexer->at; at < end; at++)
    if (*at != '_') text[size++] = *at;

  errno = 0;
  const char *json = end == whole_end ? arena_format(lexer->arena, "%lld", strtoll(text, NULL, 10))
                                      : arena_format(lexer->arena, "%.16e", strtod(text, NULL));
  if (errno) return fail_here(lexer, "a number is out of range");
  add_token(lexer, JINJA_TOKEN_NUMBER, json, strlen(json));
  lexer->at = end;
  return true;
}

static size_t symbol_length(const char *at) {
  static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
  for (size_t i = 0; i < COUNT_OF(pairs); i++)
    if (strncmp(at, pairs[i], 2) == 0) return 2;
  return strchr("+-*/%~[](){}<>=.:|,", *at) != NULL;
}

static bool lex_token(Lexer *lexer, int *open_brackets) {
  char first = *lexer->at;
  if (first == '"' || first == '\'') return lex_string(lexer);
  if (is_digit(first)) return lex_number(lexer);

  size_t name = strspn(lexer->at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
  size_t size = name ? name : symbol_length(lexer->at);
  if (!size) return fail_here(lexer, "unexpected character in a tag");
  if (strchr("([{", first)) ++*open_brackets;
  if (strchr(")]}", first)) --*open_brackets;
  add_token(lexer, name ? JINJA_TOKEN_NAME : JINJA_TOKEN_SYMBOL, lexer->at, size);
  lexer->at += size;
  return true;
}

static bool lex_tag(Lexer *lexer) {
  bool statement = lexer->at[1] == '%';
  const char *closer = statement ? "%}" : "}}";
  unsigned first_line = current_line(lexer);
  add_token(lexer, JINJA_TOKEN_SYMBOL, lexer->at, 2);
  lexer->at = after_opener(lexer->at);
  for (int open_brackets = 0;;) {
    lexer->at = after_spaces(lexer->at);
    if (!*lexer->at)
      return fail(lexer->error, "line %u: a tag, or a bracket in it, is not closed", first_line);
    const char *end = lexer->at;
    if (open_brackets <= 0 && accept_closer(&end, closer, statement)) {
      add_token(lexer, JINJA_TOKEN_SYMBOL, closer, 2);
      lexer->at = end;
      return true;
    }
    if (!lex_token(lexer, &open_brackets)) return false;
  }
}

static bool skip_comment(Lexer *lexer) {
  for (const char *at = after_opener(lexer->at); *at; at++) {
    if (!accept_closer(&at, "#}", true)) continue;
    lexer->at = at;
    return true;
  }
  return fail_here(lexer, "a comment is not closed");
}

// What follows the tag if it holds only `word`, or else NULL.
static const char *after_bare_tag(const char *tag, const char *word, bool trims_newline) {
  const char *at = after_spaces(after_opener(tag));
  if (tag[1] != '%' || !accept(&at, word)) return NULL;
  at = after_spaces(at);
  return accept_closer(&at, "%}", trims_newline) ? at : NULL;
}

static bool lex_raw(Lexer *lexer, const char *begin) {
  for (const char *tag = strstr(begin, "{%"); tag; tag = strstr(tag + 1, "{%")) {
    const char *end = after_bare_tag(tag, "endraw", true);
    if (!end) continue;
    lexer->at = begin;
    add_text_before(lexer, tag);
    lexer->at = end;
    return true;
  }
  return fail_here(lexer, "'raw' has no 'endraw'");
}

static bool lex_any_tag(Lexer *lexer) {
  if (lexer->at[1] == '#') return skip_comment(lexer);
  const char *raw = after_bare_tag(lexer->at, "raw", false);
  return raw ? lex_raw(lexer, raw) : lex_tag(lexer);
}

static const char *next_tag(const char *at) {
  while (*at && !(at[0] == '{' && (at[1] == '{' || at[1] == '%' || at[1] == '#'))) at++;
  return at;
}

const JinjaToken *jinja_lex(Arena *arena, const char *source, Error *error) {
  Lexer lexer = {.arena = arena, .error = error, .line = 1};
  if (!normalize(&lexer, source)) return NULL;
  while (*lexer.at) {
    add_text_before(&lexer, next_tag(lexer.at));
    if (*lexer.at && !lex_any_tag(&lexer)) return NULL;
  }
  add_token(&lexer, JINJA_TOKEN_END, "", 0);
  return lexer.tokens.items;
}
