#include "compiler/cli/calibrate_report.h"

#include "compiler/calibration/mix.h"

#include <stdio.h>

// The recipe's own `quantization`: the smallest format chosen.
static size_t base_format(const Ranking *ranking) {
  size_t base = CANDIDATE_COUNT - 1;
  for (size_t i = 0; i < ranking->groups.count; i++)
    if (ranking->groups.items[i].chosen < base) base = ranking->groups.items[i].chosen;
  return base;
}

static json_t *make_rules(Arena *arena, const Ranking *ranking) {
  json_t *rules = json_array();
  size_t base = base_format(ranking);
  for (size_t i = 0; i < ranking->groups.count; i++) {
    const TensorGroup *group = &ranking->groups.items[i];
    if (group->chosen != base)
      mix_add(arena, rules, ranking->graph, group->weights.items, group->weights.count,
              CANDIDATES[group->chosen]);
  }
  return rules;
}

static void print_layers(const json_t *layers) {
  for (size_t i = 0; i < json_array_size(layers); i++) {
    json_int_t first = json_integer_value(json_array_get(layers, i)), last = first;
    printf("%s%lld", i ? ", " : ", layers: [", first);
    for (; json_integer_value(json_array_get(layers, i + 1)) == last + 1; i++) last++;
    if (last > first) printf("-%lld", last);
  }
  if (layers) putchar(']');
}

static void print_rule(const json_t *rule) {
  const json_t *patterns = json_object_get(rule, "tensors");
  fputs("  - {tensors: ", stdout);
  json_dumpf(json_array_size(patterns) > 1 ? patterns : json_array_get(patterns, 0), stdout, JSON_ENCODE_ANY);
  print_layers(json_object_get(rule, "layers"));
  printf(", format: %s}\n", json_string_value(json_object_get(rule, "format")));
}

void print_ranking(Arena *arena, const Ranking *ranking) {
  printf("# The most sensitive first, by the KL divergence that %s is predicted to add.\n",
         CANDIDATES[FOUR_BITS]);
  printf("# %14s %9s  %-6s  tensors\n", "per 10^6 weights", "in all", "format");
  for (size_t i = 0; i < ranking->groups.count; i++) {
    const TensorGroup *group = &ranking->groups.items[i];
    printf("# %16.2e %9.2e  %-6s ", group->kl[FOUR_BITS] / group->size * 1e6, group->kl[FOUR_BITS],
           CANDIDATES[group->chosen]);
    for (size_t j = 0; j < group->weights.count; j++) printf(" %s", group->weights.items[j]->name);
    putchar('\n');
  }
  printf("\n# %.3f bits a weight; predicted KL divergence %.3g, given the importance file.\n", ranking->bits,
         ranking->kl);
  json_t *rules = make_rules(arena, ranking);
  printf("quantization: %s\n", CANDIDATES[base_format(ranking)]);
  if (json_array_size(rules)) puts("quantization_rules:");
  for (size_t i = 0; i < json_array_size(rules); i++) print_rule(json_array_get(rules, i));
  json_decref(rules);
}

static json_t *describe_group(const TensorGroup *group) {
  json_t *names = json_array(), *costs = json_object();
  for (size_t i = 0; i < group->weights.count; i++)
    json_array_append_new(names, json_string(group->weights.items[i]->name));
  for (size_t i = 0; i < CANDIDATE_COUNT; i++)
    json_object_set_new(costs, CANDIDATES[i], json_real(group->kl[i]));
  return json_pack("{so sI so ss}", "tensors", names, "weights", (json_int_t)group->size, "predicted_kl",
                   costs, "format", CANDIDATES[group->chosen]);
}

void describe_ranking(Arena *arena, const Ranking *ranking, json_t *object) {
  json_t *groups = json_array();
  for (size_t i = 0; i < ranking->groups.count; i++)
    json_array_append_new(groups, describe_group(&ranking->groups.items[i]));
  json_object_update_new(object,
                         json_pack("{sf sf ss so so}", "bits", ranking->bits, "predicted_kl", ranking->kl,
                                   "quantization", CANDIDATES[base_format(ranking)], "quantization_rules",
                                   make_rules(arena, ranking), "ranking", groups));
}
