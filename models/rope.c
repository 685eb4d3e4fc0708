// Every kind of RoPE is a frequency for each pair of elements, and a factor on the cosines and sines.
#include "models/attention.h"

#include "compiler/base/series.h"

#include <math.h>

static const double two_pi = 6.283185307179586;

static const char *const KEYS[] = {"rope_type",
                                   "type",
                                   "rope_theta",
                                   "partial_rotary_factor",
                                   "factor",
                                   "original_max_position_embeddings",
                                   "low_freq_factor",
                                   "high_freq_factor",
                                   "attention_factor",
                                   "beta_fast",
                                   "beta_slow",
                                   "mscale",
                                   "mscale_all_dim",
                                   "truncate",
                                   "finetuned",
                                   "short_factor",
                                   "long_factor",
                                   "llama_4_scaling_beta",
                                   "max_position_embeddings", // a copy, which nothing reads
                                   "mrope_section",
                                   "mrope_interleaved", // a text has the same position on every axis
                                   NULL};

typedef struct {
  const Net *net;
  Field parameters;
  double base, amplitude;
  uint32_t pairs;
  double *frequencies;
} Table;

static bool check(const Table *table, bool passed) { return config_check(table->net->config, passed); }

static Error *error_of(const Table *table) { return table->net->config->error; }

// A fallback of 0 means that the key is required.
static double number(const Table *table, const char *key, double fallback) {
  Field field = field_get(table->parameters, key);
  if (!fallback && !field_is_set(field)) check(table, field_fail(field, error_of(table), "is missing"));
  double value = fallback;
  return check(table, field_number(field, 1e-6, 1e12, &value, error_of(table))) && value ? value : 1;
}

// Some models state it beside the parameters, and that one counts.
static double original_context(const Table *table, bool is_required) {
  uint32_t beside = config_size(table->net->config, "original_max_position_embeddings", 0);
  return beside ? beside
                : number(table, "original_max_position_embeddings",
                         is_required ? 0 : table->net->model->trained_context);
}

static void scale_linearly(Table *table) {
  double factor = number(table, "factor", 0);
  for (uint32_t i = 0; i < table->pairs; i++) table->frequencies[i] /= factor;
}

// It changes nothing within the length that the model was trained on.
static void scale_dynamically(Table *table) {
  if (table->net->context > table->net->model->trained_context)
    config_refuse(table->net->config, table->parameters, "dynamic scaling past max_position_embeddings");
}

static void scale_as_llama3(Table *table) {
  double factor = number(table, "factor", 0), low = number(table, "low_freq_factor", 0);
  double high = number(table, "high_freq_factor", 0), original = original_context(table, true);
  if (high <= low)
    check(table, field_fail(field_get(table->parameters, "high_freq_factor"), error_of(table),
                            "must be greater than low_freq_factor"));
  for (double *plain = table->frequencies; plain < table->frequencies + table->pairs; plain++) {
    double turns = original * *plain / two_pi;
    if (turns >= high) continue;
    double blend = turns <= low ? 0 : (turns - low) / (high - low);
    *plain = turns <= low ? *plain / factor : (1 - blend) * *plain / factor + blend * *plain;
  }
}

// The pair that turns this many times over the original context.
static double pair_turning(const Table *table, double original, double turns) {
  return table->pairs * series_log(original / (turns * two_pi)) / series_log(table->base);
}

static bool is_nonzero(const Table *table, const char *key) {
  Field field = field_get(table->parameters, key);
  return field_is_set(field) && !field_equals(field, 0);
}

static double yarn_amplitude(double factor, double weight) {
  return factor <= 1 ? 1 : 1 + 0.1 * weight * series_log(factor);
}

static void scale_as_yarn(Table *table) {
  double original = original_context(table, false),
         factor = number(table, "factor", table->net->model->trained_context / original);
  double low = pair_turning(table, original, number(table, "beta_fast", 32));
  double high = pair_turning(table, original, number(table, "beta_slow", 1));
  bool truncates = true;
  check(table, field_bool(field_get(table->parameters, "truncate"), &truncates, error_of(table)));
  low = fmax(truncates ? floor(low) : low, 0);
  high = fmin(truncates ? ceil(high) : high, 2.0 * table->pairs - 1);
  for (uint32_t i = 0; i < table->pairs; i++) {
    double ramp = fmin(fmax((i - low) / (high == low ? 0.001 : high - low), 0), 1);
    table->frequencies[i] *= 1 - ramp + ramp / factor;
  }
  double usual = is_nonzero(table, "mscale") && is_nonzero(table, "mscale_all_dim")
                     ? yarn_amplitude(factor, number(table, "mscale", 0)) /
                           yarn_amplitude(factor, number(table, "mscale_all_dim", 0))
                     : yarn_amplitude(factor, 1);
  table->amplitude = number(table, "attention_factor", usual);
}

// A cache cannot change its factors midway, so the pack's longest context chooses them.
static void scale_as_longrope(Table *table) {
  double original = original_context(table, false),
         factor = number(table, "factor", table->net->model->trained_context / original);
  config_limit_context(table->net->config, (uint32_t)fmin(original, INT32_MAX));
  Field list = field_get(table->parameters, table->net->context > original ? "long_factor" : "short_factor");
  if (json_array_size(list.value) != table->pairs)
    check(table, field_fail(list, error_of(table), "must be a list of %u numbers", table->pairs));
  for (uint32_t i = 0; i < table->pairs; i++) {
    double divisor = 1;
    if (check(table, field_number(field_item(list, i), 1e-6, 1e12, &divisor, error_of(table))))
      table->frequencies[i] /= divisor;
  }
  table->amplitude =
      number(table, "attention_factor",
             factor <= 1 || original < 2 ? 1 : sqrt(1 + series_log(factor) / series_log(original)));
}

// The slowest pairs stand still. Unlike in a partial RoPE, the others keep their frequencies and partners.
static void keep_proportion(Table *table, double share) {
  for (uint32_t i = (uint32_t)(fmin(share, 1) * table->pairs); i < table->pairs; i++)
    table->frequencies[i] = 0;
}

static void scale_proportionally(Table *table) {
  double factor = number(table, "factor", 1);
  for (uint32_t i = 0; i < table->pairs; i++) table->frequencies[i] /= factor;
  keep_proportion(table, number(table, "partial_rotary_factor", 1));
}

static Field type_of(Field parameters) {
  return field_or(field_get(parameters, "rope_type"), field_get(parameters, "type"));
}

static void scale(Table *table, RopeKeys keys) {
  static const struct {
    const char *type;
    void (*scale)(Table *table);
  } kinds[] = {
      {"linear", scale_linearly}, {"dynamic", scale_dynamically},         {"llama3", scale_as_llama3},
      {"yarn", scale_as_yarn},    {"proportional", scale_proportionally}, {"longrope", scale_as_longrope}};
  Field type = type_of(table->parameters);
  if (keys.proportion && !field_is_set(table->parameters)) keep_proportion(table, keys.proportion);
  if (!field_is_set(type) && field_is_set(field_get(table->parameters, "factor")))
    check(table, field_fail(table->parameters, error_of(table), "has a factor but no rope_type"));
  if (!field_is_set(type) || field_is_word(type, "default")) return;
  bool is_longrope = keys.has_only_longrope && (field_is_word(type, "su") || field_is_word(type, "yarn"));
  size_t i = 0;
  while (i < COUNT_OF(kinds) &&
         !(is_longrope ? kinds[i].scale == scale_as_longrope : field_is_word(type, kinds[i].type)))
    i++;
  if (i < COUNT_OF(kinds))
    kinds[i].scale(table);
  else
    config_refuse(table->net->config, type,
                  "any RoPE scaling but linear, dynamic, llama3, yarn, proportional and longrope");
}

// transformers 5 moved rope_theta and rope_scaling into rope_parameters.
static Field parameters_in(Field mapping, RopeKeys keys) {
  Field scaling = field_get(mapping, "rope_scaling"), parameters = field_get(mapping, "rope_parameters");
  if (keys.layer_type) parameters = field_get(parameters, keys.layer_type);
  return !keys.is_never_scaled && (field_is_set(scaling) || !parameters.value) ? scaling : parameters;
}

// Every place that states it must agree.
static double read_base(const Net *net, RopeKeys keys, Field in_file, Field in_recipe) {
  const ModelConfig *model = net->model;
  const char *key = keys.base_key ? keys.base_key : "rope_theta";
  Field newer = field_get(model->file, "rope_parameters"),
        mlc = field_get(model->recipe, "position_embedding_base");
  if (keys.layer_type) in_file = field_or(field_get(newer, keys.layer_type), in_file);
  Field places[] = {field_or(field_get(in_file, "rope_theta"), field_get(model->file, key)),
                    field_get(in_recipe, "rope_theta"), field_get(model->recipe, key),
                    keys.base_key || field_equals(mlc, 0) ? (Field){0} : mlc};
  double base = keys.base ? keys.base : 10000, stated = 0;
  const Field *first = NULL;
  for (const Field *place = places; place < places + COUNT_OF(places); place++) {
    if (!field_is_set(*place)) continue;
    if (first && !field_equals(*place, base)) config_contradict(net->config, *place, *first);
    if (!first && config_check(net->config, field_number(*place, 1, 1e15, &stated, net->config->error)))
      base = stated;
    if (!first) first = place;
  }
  if (keys.base_key) config_field(net->config, key);
  return base;
}

static Table read_table(const Net *net, RopeKeys keys, Field parameters, double base) {
  Table table = {net, parameters, base, 1};
  if (!check(&table, field_mapping(parameters, error_of(&table)) &&
                         field_check_keys(parameters, KEYS, false, error_of(&table))))
    table.parameters = (Field){parameters.document, parameters.path};
  if (!keys.scales_queries && is_nonzero(&table, "llama_4_scaling_beta"))
    config_refuse(net->config, field_get(parameters, "llama_4_scaling_beta"),
                  arena_format(net->graph->arena, "queries that grow with the position in a %s",
                               net->model->model_type));
  double share = 1;
  bool is_proportional = field_is_word(type_of(table.parameters), "proportional");
  if (keys.may_be_partial && !is_proportional)
    share = fmin(number(&table, "partial_rotary_factor",
                        config_number(net->config, "partial_rotary_factor", 1e-6, 1, 1)),
                 1);
  else if (!is_proportional && number(&table, "partial_rotary_factor", 1) != 1)
    config_refuse(
        net->config, field_get(parameters, "partial_rotary_factor"),
        arena_format(net->graph->arena, "RoPE over part of a head in a %s", net->model->model_type));
  table.pairs = (uint32_t)(net->model->head_dim * share) / 2;
  table.frequencies = NEW(net->graph->arena, double, net->model->head_dim / 2);
  for (uint32_t i = 0; i < table.pairs; i++)
    table.frequencies[i] = series_exp(-2.0 * i / (2 * table.pairs) * series_log(base));
  for (uint32_t i = 0; net->model->rope_divisors && !keys.is_never_scaled && i < table.pairs; i++)
    table.frequencies[i] /= net->model->rope_divisors[i];
  if (!net->model->rope_divisors) scale(&table, keys);
  return table;
}

static bool same_table(const Table *a, const Table *b) {
  bool same = a->pairs == b->pairs && a->amplitude == b->amplitude;
  for (uint32_t i = 0; same && i < a->pairs; i++) same = a->frequencies[i] == b->frequencies[i];
  return same;
}

Rope rope_of(const Net *net, RopeKeys keys) {
  Field in_file = parameters_in(net->model->file, keys), in_recipe = parameters_in(net->model->recipe, keys);
  double base = read_base(net, keys, in_file, in_recipe);
  Table table = read_table(net, keys, in_file.value || !in_recipe.document ? in_file : in_recipe, base);
  if (in_file.value && in_recipe.value && !net->model->rope_divisors) {
    Table other = read_table(net, keys, in_recipe, base);
    if (!same_table(&table, &other)) config_contradict(net->config, in_recipe, in_file);
  }
  Graph *graph = net->graph;
  const Op *turns = graph_turns(graph, net->model->head_dim / 2, table.frequencies);
  if (table.amplitude != 1) {
    float *amplitudes = NEW(graph->arena, float, turns->width);
    for (uint32_t i = 0; i < turns->width; i++)
      amplitudes[i] = i < 2 * table.pairs ? (float)table.amplitude : 1;
    turns = times(net, turns, graph_table(graph, turns->width, amplitudes));
  }
  return (Rope){graph_commit(graph, turns), 2 * table.pairs};
}
