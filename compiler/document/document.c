// Parsing. Values are Jansson's whichever the syntax; line numbers come from libyaml, which reads JSON too.
#include "compiler/document/document.h"

#include "compiler/base/path.h"
#include "compiler/document/scalar.h"

#include <string.h>
#include <yaml.h>

// Aliases can make a few lines stand for a cycle, or for billions of values.
enum { MAX_DEPTH = 32, MAX_VALUES = 100000, MAX_SIZE = 4 << 20, MAX_EXPANDED_SIZE = 4 * MAX_SIZE };
// libyaml takes time quadratic in the depth of brackets, and in the number of anchors.
enum { MAX_BRACKETS_AND_ANCHORS = 4096 };

typedef struct {
  Document *document;
  yaml_document_t yaml;
  size_t value_count, size;
  Error *error;
} Converter;

static json_t *convert(Converter *converter, int index, const char *path, unsigned depth);

static const char *place_of(const Converter *converter, const yaml_node_t *node) {
  const Document *document = converter->document;
  return arena_format(&document->job->arena, "%s:%zu", document->name, node->start_mark.line + 1);
}

static json_t *refuse(const Converter *converter, const yaml_node_t *node, const char *subject,
                      const char *problem) {
  fail(converter->error, "%s: %s %s", place_of(converter, node), subject, problem);
  return NULL;
}

static json_t *convert_sequence(Converter *converter, const yaml_node_t *node, const char *path,
                                unsigned depth) {
  json_t *list = job_keep(converter->document->job, json_array());
  for (yaml_node_item_t *at = node->data.sequence.items.start; at < node->data.sequence.items.top; at++) {
    json_t *item = convert(converter, *at, path, depth + 1);
    if (!item) return NULL;
    json_array_append(list, item);
  }
  return list;
}

// YAML's "<<" key: a mapping, or a list of them, that supplies the keys not written out.
static bool merge(json_t *mapping, json_t *defaults) {
  if (!json_is_array(defaults)) return !json_object_update_missing(mapping, defaults);
  for (size_t i = 0; i < json_array_size(defaults); i++)
    if (json_object_update_missing(mapping, json_array_get(defaults, i))) return false;
  return true;
}

static json_t *convert_mapping(Converter *converter, const yaml_node_t *node, const char *path,
                               unsigned depth) {
  Document *document = converter->document;
  json_t *mapping = job_keep(document->job, json_object());
  for (yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
    const yaml_node_t *key_node = yaml_document_get_node(&converter->yaml, pair->key);
    if (key_node->type != YAML_SCALAR_NODE)
      return refuse(converter, key_node, "a key", "must be a name; put text that starts with { in quotes");
    const char *key = (const char *)key_node->data.scalar.value;
    const char *inner = arena_format(&document->job->arena, "%s%s%s", path, path[0] ? "." : "", key);
    if (json_object_get(mapping, key)) return refuse(converter, key_node, inner, "is given twice");
    json_object_set_new(document->places, inner, json_string(place_of(converter, key_node)));
    json_t *value = convert(converter, pair->value, inner, depth + 1);
    if (!value) return NULL;
    json_object_set(mapping, key, value);
  }
  json_t *defaults = json_object_get(mapping, "<<");
  if (defaults && !merge(mapping, defaults)) return refuse(converter, node, "<<", "must name a mapping");
  json_object_del(mapping, "<<");
  return mapping;
}

// The job owns the result. An alias is converted anew, so no two keys share a value.
static json_t *convert(Converter *converter, int index, const char *path, unsigned depth) {
  const yaml_node_t *node = yaml_document_get_node(&converter->yaml, index);
  if (depth > MAX_DEPTH || ++converter->value_count > MAX_VALUES)
    return refuse(converter, node, "the document", "is nested too deeply or has too many values");
  converter->size += strlen(path) + (node->type == YAML_SCALAR_NODE ? node->data.scalar.length : 0);
  if (converter->size > MAX_EXPANDED_SIZE)
    return refuse(converter, node, "the document", "is over 16 MiB with its aliases and keys written out");
  const char *tag = (const char *)node->tag;
  if (!starts_with(tag, "tag:yaml.org,2002:")) return refuse(converter, node, tag, "is an unsupported tag");
  if (node->type == YAML_SEQUENCE_NODE) return convert_sequence(converter, node, path, depth);
  if (node->type == YAML_MAPPING_NODE) return convert_mapping(converter, node, path, depth);
  const char *text = (const char *)node->data.scalar.value;
  if (strlen(text) != node->data.scalar.length) return refuse(converter, node, path, "holds a NUL character");
  bool plain = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
  return job_keep(converter->document->job, plain ? scalar_value(text) : json_string(text));
}

static size_t count_character(const char *text, size_t size, char wanted) {
  size_t count = 0;
  for (size_t i = 0; i < size && text[i]; i++) count += text[i] == wanted;
  return count;
}

// Mistakes that come with pasting, and that libyaml's messages do not name.
static const char *likely_cause(const char *text) {
  if (starts_with(text, "```")) return "; remove the ``` lines, which are Markdown's";
  if (strstr(text, "\n\t")) return "; YAML is indented with spaces, never tabs";
  if (strstr(text, "\xc2\xa0")) return "; the file has no-break spaces, which YAML does not count as spaces";
  return "";
}

static bool load_next(yaml_parser_t *parser, const char *name, const char *text, yaml_document_t *yaml,
                      Error *error) {
  if (yaml_parser_load(parser, yaml)) return true;
  if (parser->error == YAML_READER_ERROR) {
    size_t line = count_character(text, parser->problem_offset, '\n') + 1;
    return fail(error, "%s:%zu: %s; save the file as UTF-8", name, line, parser->problem);
  }
  size_t line = parser->problem_mark.line + 1, column = parser->problem_mark.column + 1;
  char context[128] = "";
  if (parser->context && parser->context_mark.line + 1 != line)
    snprintf(context, sizeof context, " %s from line %zu", parser->context, parser->context_mark.line + 1);
  return fail(error, "%s:%zu: invalid YAML at column %zu: %s%s%s", name, line, column, parser->problem,
              context, likely_cause(text));
}

static bool expect_end(yaml_parser_t *parser, const char *name, const char *text, Error *error) {
  yaml_document_t yaml;
  if (!load_next(parser, name, text, &yaml, error)) return false;
  const yaml_node_t *node = yaml_document_get_root_node(&yaml);
  bool empty = !node || (node->type == YAML_SCALAR_NODE && !node->data.scalar.length);
  if (!empty) fail(error, "%s:%zu: a second YAML document starts here", name, yaml.start_mark.line + 1);
  yaml_document_delete(&yaml);
  return empty;
}

static json_t *parse_yaml(Document *document, const char *text, Error *error) {
  yaml_parser_t parser;
  size_t size = strlen(text);
  size_t marks = 0;
  for (const char *mark = "[{&"; *mark; mark++) marks += count_character(text, size, *mark);
  if (size > MAX_SIZE || marks > MAX_BRACKETS_AND_ANCHORS || !yaml_parser_initialize(&parser)) {
    fail(error, "%s is too large for a recipe, which may have 4 MiB and %d of the characters [ { &",
         document->name, MAX_BRACKETS_AND_ANCHORS);
    return NULL;
  }
  yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
  Converter converter = {.document = document, .error = error};
  json_t *value = NULL;
  if (load_next(&parser, document->name, text, &converter.yaml, error)) {
    value = yaml_document_get_root_node(&converter.yaml) ? convert(&converter, 1, "", 0) : json_null();
    yaml_document_delete(&converter.yaml);
  }
  if (value && !expect_end(&parser, document->name, text, error)) value = NULL;
  yaml_parser_delete(&parser);
  return value;
}

Field document_empty(Job *job, const char *name) {
  Document *document = NEW(&job->arena, Document, 1);
  *document = (Document){job, name, job_keep(job, json_object())};
  return (Field){document, "", job_keep(job, json_object())};
}

bool document_read_yaml(Job *job, const char *path, Field *root, Error *error) {
  const char *text = job_read_text(job, path, error);
  if (!text) return false;
  *root = document_empty(job, path);
  root->value = parse_yaml(root->document, text, error);
  if (!root->value) return false;
  if (json_is_null(root->value)) return fail(error, "%s is empty", path);
  return json_is_object(root->value) || fail(error, "%s:1: expected lines of the form `key: value`", path);
}

bool document_read_json(Job *job, const char *path, Field *root, Error *error) {
  const char *text = job_read_text(job, path, error);
  if (!text) return false;
  *root = document_empty(job, path);
  root->value = job_parse_json(job, path, text, JSON_REJECT_DUPLICATES, error);
  if (!root->value) return false;
  Error ignored; // the rare JSON that is not also YAML gets errors without line numbers
  parse_yaml(root->document, text, &ignored);
  return true;
}

void document_set(Field root, const char *path, json_t *value, const char *place) {
  Arena *arena = &root.document->job->arena;
  json_t *mapping = root.value, *places = root.document->places;
  const char *key = path;
  for (const char *dot; (dot = strchr(key, '.')); key = dot + 1) {
    const char *outer = arena_format(arena, "%.*s", (int)(dot - key), key);
    json_t *inner = json_object_get(mapping, outer);
    if (!json_is_object(inner)) {
      // `conv_template: chatml` is short for {name: chatml}, and `draft: path` for {weights: path}.
      const char *implied = strcmp(outer, "draft") ? "name" : "weights";
      if (json_is_string(inner))
        json_object_set(places, arena_format(arena, "%s.%s", outer, implied), json_object_get(places, outer));
      inner = json_is_string(inner) ? json_pack("{sO}", implied, inner) : json_object();
      json_object_set_new(mapping, outer, inner);
      json_object_set_new(places, arena_format(arena, "%.*s", (int)(dot - path), path), json_string(place));
    }
    mapping = inner;
  }
  json_object_set_new(mapping, key, value);

  const char *prefix = arena_format(arena, "%s.", path), *known;
  json_t *known_place;
  json_object_foreach (places, known, known_place)
    if (starts_with(known, prefix)) json_string_set(known_place, place);
  json_object_set_new(places, path, json_string(place));
}

bool document_assign(Field root, const char *assignment, Error *error) {
  Job *job = root.document->job;
  size_t key_size = strcspn(assignment, "=");
  const char *key = arena_format(&job->arena, "%.*s", (int)key_size, assignment);
  if (!assignment[key_size] || !job_keep(job, json_string(assignment)))
    return fail(error, "--set %s: expected KEY=VALUE, in UTF-8", assignment);
  Field scratch = document_empty(job, arena_format(&job->arena, "--set %s", key));
  // Only a list, a mapping or a quotation is parsed, so that text and Jinja may hold ": " and " #".
  const char *text = assignment + key_size + 1;
  bool jinja = starts_with(text, "{{") || starts_with(text, "{%") || starts_with(text, "{#");
  bool structured = text[0] && strchr("[{\"'", text[0]) && !jinja;
  json_t *value = structured ? parse_yaml(scratch.document, text, error) : job_keep(job, scalar_value(text));
  if (value) document_set(root, key, json_incref(value), "--set");
  return value != NULL;
}
