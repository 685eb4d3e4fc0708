// A body is compiled in place at each use, so a new definition needs no new runtime. In a body, _name(...)
// calls a builtin of bytecode.h, and _is(x, 'type', ...) tests a type. The first parameter is the subject.
#include "compiler/template/jinja_library.h"

#include <string.h>

static const JinjaDefinition functions[] = {
    {"raise_exception", "message", "_raise(message)"},
    {"range", "start, stop=none, step=1",
     "_range(0, start, 1) if stop is none else _range(start, stop, step)"},
    {"strftime_now", "format", "_format_date(format)"},
    {0},
};

static const JinjaDefinition methods[] = {
    {"capitalize", "x", "x[:1].upper() + x[1:].lower()"},
    {"copy", "x", "x"},
    {"count", "x, part",
     "x.split(part) | length - 1 if x is string else x | select('==', part) | list | length"},
    {"endswith", "x, suffix", "_has_affix(x, suffix, true)"},
    {"find", "x, part", "_find(x, part)"},
    // On anything but a dict, items() fails as get() should.
    {"get", "x, key, default=none", "(x[key] if key in x else default) if x is mapping else x.items()"},
    {"isspace", "x", "x.strip() == '' and x != ''"},
    {"items", "x", "_items(x)"},
    {"join", "x, parts", "_join(parts, x)"},
    {"keys", "x", "x.items() | map(attribute=0) | list"},
    {"ljust", "x, width, fill=' '", "x + fill * (width - x | length)"},
    {"lower", "x", "_change_case(x, false, false, none)"},
    {"lstrip", "x, chars=none", "_strip(x, chars, true, false)"},
    {"partition", "x, sep", "(x.split(sep, 1)[0], sep, x.split(sep, 1)[1]) if sep in x else (x, '', '')"},
    {"removeprefix", "x, prefix", "x[prefix | length:] if x.startswith(prefix) else x"},
    {"removesuffix", "x, suffix", "x[:x | length - suffix | length] if x.endswith(suffix) else x"},
    {"replace", "x, old, new, count=-1",
     "_join([''] + x | list + [''] if old == '' and count < 0 else x.split('' + old, count), '' + new)"},
    {"rfind", "x, part", "x.rsplit(part, 1)[0] | length if part in x else -1"},
    {"rjust", "x, width, fill=' '", "fill * (width - x | length) + x"},
    {"rpartition", "x, sep", "(x.rsplit(sep, 1)[0], sep, x.rsplit(sep, 1)[1]) if sep in x else ('', '', x)"},
    {"rsplit", "x, sep=none, maxsplit=-1",
     "x[::-1].split(sep and sep[::-1], maxsplit) | reverse | map('reverse') | list"},
    {"rstrip", "x, chars=none", "_strip(x, chars, false, true)"},
    {"split", "x, sep=none, maxsplit=-1", "_split(x, sep, maxsplit)"},
    {"splitlines", "x", "_split_lines(x)"},
    {"startswith", "x, prefix", "_has_affix(x, prefix, false)"},
    {"strip", "x, chars=none", "_strip(x, chars, true, true)"},
    {"title", "x", "_change_case(x, true, false, none)"},
    {"upper", "x", "_change_case(x, true, true, none)"},
    {"values", "x", "x.items() | map(attribute=1) | list"},
    {0},
};

// map, select, reject, selectattr and rejectattr are loops, which jinja_calls.c writes.
static const JinjaDefinition filters[] = {
    {"abs", "x", "-x if x < 0 else +x"},
    {"capitalize", "x", "_string(x).capitalize()"},
    {"default d", "x, default_value='', boolean=false",
     "default_value if x is undefined or (boolean and not x) else x"},
    {"dictsort", "x, case_sensitive=false, by='key', reverse=false",
     "x.items() | sort(reverse, case_sensitive, 0 if by == 'key' else 1)"},
    {"escape e", "x",
     "x | replace('&', '&amp;') | replace('<', '&lt;') | replace('>', '&gt;') | replace('\"', '&#34;')"
     "  | replace(\"'\", '&#39;')"},
    {"first", "x", "_list(x)[0]"},
    {"float", "x, default=0.0", "_number(x.strip() if x is string else x, true) | default(default)"},
    {"indent", "x, width=4, first=false, blank=false",
     "(x + '\\n').splitlines() | _indent(width if width is string else ' ' * width, first, blank)"},
    {"int", "x, default=0", "_number(x.strip() if x is string else x, false) | default(default)"},
    {"items", "x", "(x.items() if x is defined else []) | select"},
    {"join", "x, d='', attribute=none", "_join(x if attribute is none else x | map(attribute=attribute), d)"},
    {"last", "x", "_list(x)[-1]"},
    {"length count", "x", "_length(x)"},
    {"list", "x", "_list(x)"},
    {"lower", "x", "_string(x).lower()"},
    {"max", "x, case_sensitive=false, attribute=none", "x | sort(true, case_sensitive, attribute) | first"},
    {"min", "x, case_sensitive=false, attribute=none", "x | sort(false, case_sensitive, attribute) | first"},
    {"replace", "x, old, new, count=none",
     "_string(x).replace(_string(old), _string(new), -1 if count is none else count)"},
    {"reverse", "x", "(x if x is string else x | list)[::-1]"},
    {"sort", "x, reverse=false, case_sensitive=false, attribute=none",
     "_sort(x | list, x | map(attribute=attribute) | map('_key', case_sensitive) | list, reverse)"},
    {"string safe", "x", "_string(x)"},
    {"title", "x", "_change_case(_string(x), true, false, '-({[<')"},
    {"tojson", "x, ensure_ascii=false, indent=none, separators=none, sort_keys=false",
     "_to_json(x, ensure_ascii, indent, separators, sort_keys)"},
    {"trim", "x, chars=none", "_string(x).strip(chars)"},
    {"unique", "x, case_sensitive=false, attribute=none",
     "_unique(x | list, x | map(attribute=attribute) | map('_key', case_sensitive) | list)"},
    {"upper", "x", "_string(x).upper()"},

    {"_indent", "lines, pad, first, blank",
     "(pad if first else '') + lines[0] + lines[1:] | map('_next_line', pad, blank) | join"},
    {"_key", "x, case_sensitive", "x.lower() if x is string and not case_sensitive else x"},
    {"_pairs", "x", "x.items() if x is mapping else x"},
    {"_next_line", "line, pad, blank", "'\\n' + (pad if line or blank else '') + line"},
    {0},
};

static const JinjaDefinition tests[] = {
    {"boolean", "x", "_is(x, 'boolean')"},
    {"defined", "x", "not _is(x, 'undefined')"},
    {"divisibleby", "x, num", "x % num == 0"},
    {"eq equalto ==", "x, other", "x == other"},
    {"even", "x", "x % 2 == 0"},
    {"false", "x", "x is boolean and x == false"},
    {"float", "x", "_is(x, 'float')"},
    {"ge >=", "x, other", "x >= other"},
    {"gt greaterthan >", "x, other", "x > other"},
    {"in", "x, seq", "x in seq"},
    {"integer", "x", "_is(x, 'integer', 'huge integer')"},
    {"iterable", "x", "x is sequence or _is(x, 'generator', 'loop')"},
    {"le <=", "x, other", "x <= other"},
    {"lt lessthan <", "x, other", "x < other"},
    {"mapping", "x", "_is(x, 'dict')"},
    {"ne !=", "x, other", "x != other"},
    {"none", "x", "_is(x, 'none')"},
    {"number", "x", "_is(x, 'boolean', 'integer', 'huge integer', 'float')"},
    {"odd", "x", "x % 2 == 1"},
    {"sameas", "x, other", "(x is boolean) == (other is boolean) and x == other"},
    {"sequence", "x", "_is(x, 'undefined', 'string', 'list', 'tuple', 'dict')"},
    {"string", "x", "_is(x, 'string')"},
    {"true", "x", "x is boolean and x == true"},
    {"undefined", "x", "_is(x, 'undefined')"},
    {0},
};

static bool has_word(const char *words, const char *word) {
  for (size_t size = 0; *words; words += size + (words[size] == ' ')) {
    size = strcspn(words, " ");
    if (size == strlen(word) && strncmp(words, word, size) == 0) return true;
  }
  return false;
}

const JinjaDefinition *jinja_library_find(JinjaKind kind, const char *name) {
  static const JinjaDefinition *const tables[] = {
      [JINJA_FUNCTION] = functions, [JINJA_METHOD] = methods, [JINJA_FILTER] = filters, [JINJA_TEST] = tests};
  for (const JinjaDefinition *definition = tables[kind]; definition->names; definition++)
    if (has_word(definition->names, name)) return definition;
  return NULL;
}

bool jinja_library_lacks(JinjaKind kind, const char *name) {
  static const char lacking_methods[] =
      "casefold center changed cycle encode expandtabs format format_map fromkeys index isalnum isalpha "
      "isascii isdecimal isdigit isidentifier islower isnumeric isprintable istitle isupper maketrans rindex "
      "swapcase translate zfill";
  static const char lacking_filters[] =
      "attr batch center filesizeformat forceescape format groupby pprint random round slice striptags sum "
      "truncate urlencode urlize wordcount wordwrap xmlattr";
  static const char *const lacking[] = {[JINJA_FUNCTION] = "caller cycler joiner lipsum loop",
                                        [JINJA_METHOD] = lacking_methods,
                                        [JINJA_FILTER] = lacking_filters,
                                        [JINJA_TEST] = "callable escaped filter lower test upper"};
  return has_word(lacking[kind], name);
}
