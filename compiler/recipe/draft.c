#include "compiler/recipe/draft.h"

#include "compiler/recipe/checkpoints.h"
#include "compiler/recipe/model.h"
#include "compiler/recipe/quantization.h"
#include "compiler/weights/aliases.h"
#include "compiler/weights/contents.h"
#include "models/dspark.h"

static bool read_required(Field field, uint32_t minimum, uint32_t maximum, uint32_t *value, Error *error) {
  if (!field_is_set(field)) return field_fail(field, error, "is missing");
  return field_integer(field, minimum, maximum, value, error);
}

// Each kind of drafter has its own conventions, and a wrong guess would only show as slow text.
static bool check_kind(Field config, Error *error) {
  static const char *const WORDS[][2] = {{"architectures", "Qwen3DSparkModel"},
                                         {"markov_head_type", "vanilla"},
                                         {"projector_type", "dspark"},
                                         {"attention_mode", "gqa"}};
  if (!field_is_set(field_get(config, "target_layer_ids")))
    return fail(error, "%s has no target_layer_ids, so it is not a DSpark drafter's", field_place(config));
  for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
    Field field = field_item(field_get(config, WORDS[i][0]), 0);
    if (field_is_set(field) && !field_is_word(field, WORDS[i][1]))
      return field_fail(field, error, "is %.60s, and Ingot supports only %s", field_text(field), WORDS[i][1]);
  }
  return true;
}

static bool check_fit(Field config, const ModelConfig *target, Error *error) {
  const struct {
    const char *key;
    uint32_t value;
  } sizes[] = {{"hidden_size", target->hidden_size},
               {"vocab_size", target->vocab_size},
               {"draft_vocab_size", target->vocab_size},
               {"num_target_layers", target->layers}};
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    Field field = field_get(config, sizes[i].key);
    if (field_is_set(field) && !field_equals(field, sizes[i].value))
      return field_fail(field, error, "is %.60s, but the model's is %u; the drafter must be made for it",
                        field_text(field), sizes[i].value);
  }
  return target->hidden_size % 2 == 0 ||
         field_fail(field_get(config, "hidden_size"), error, "is odd, which a drafter's cannot be");
}

static bool read_taps(Field list, uint32_t layers, DraftConfig *draft, Error *error) {
  Field item;
  while ((item = field_item(list, draft->tap_count)).value) {
    if (draft->tap_count == DRAFT_MOST_TAPS)
      return field_fail(list, error, "has more than %d layers", DRAFT_MOST_TAPS);
    uint32_t *tap = &draft->taps[draft->tap_count];
    if (!read_required(item, 0, layers - 1, tap, error)) return false;
    if (draft->tap_count++ && *tap <= tap[-1]) return field_fail(list, error, "must be in rising order");
  }
  return draft->tap_count || field_fail(list, error, "is empty");
}

static bool read_confidence(Field config, Field threshold, DraftConfig *draft, Error *error) {
  Field with_markov = field_get(config, "confidence_head_with_markov");
  bool sees_markov = true;
  if (!field_bool(field_get(config, "enable_confidence_head"), &draft->has_confidence, error) ||
      !field_bool(with_markov, &sees_markov, error) ||
      !field_number(threshold, 0, 1, &draft->confidence_threshold, error))
    return false;
  if (draft->has_confidence && !sees_markov)
    return field_fail(with_markov, error, "is false, and Ingot supports only true");
  return draft->has_confidence || draft->confidence_threshold == 0 ||
         field_fail(threshold, error, "needs a drafter with a confidence head");
}

static bool read_config(Draft *draft, const ModelConfig *target, Field threshold, Error *error) {
  DraftConfig *result = &draft->config;
  Field config = {0};
  if (!read_checkpoint_document(&draft->files, "config.json", &config, error)) return false;
  if (!config.value) return fail(error, "%s has no config.json", draft->files.name);
  result->model.architecture = &architecture_dspark;
  result->model.model_type = architecture_dspark.model_type;
  return check_kind(config, error) && read_shape(&draft->files.job->arena, config, &result->model, error) &&
         check_fit(config, target, error) &&
         read_taps(field_get(config, "target_layer_ids"), target->layers, result, error) &&
         read_required(field_get(config, "block_size"), 1, DRAFT_MOST_BLOCK, &result->block_size, error) &&
         read_required(field_get(config, "mask_token_id"), 0, target->vocab_size - 1, &result->mask_token,
                       error) &&
         read_required(field_get(config, "markov_rank"), 1, MAX_DIMENSION, &result->markov_rank, error) &&
         read_confidence(config, threshold, result, error);
}

bool read_draft(Recipe *recipe, Error *error) {
  static const char *const KEYS[] = {"weights", "quantization", "confidence_threshold", NULL};
  Field key = field_get(recipe->root, "draft");
  Field weights = json_is_object(key.value) ? field_get(key, "weights") : key;
  if (!field_is_set(key)) return true;
  const char *name = NULL;
  if ((json_is_object(key.value) && !field_check_keys(key, KEYS, false, error)) ||
      !field_string(weights, &name, error))
    return false;
  if (!name) return field_fail(weights, error, "is missing; name a folder, a file or hf:ORG/NAME");
  Draft *draft = recipe->draft = NEW(&recipe->job->arena, Draft, 1);
  if (!checkpoint_open(recipe->job, recipe_path(recipe, weights, name), &draft->files, error) ||
      !checkpoint_identify(&draft->files, error))
    return fail_within(error, "%s: %s", field_place(weights), weights.path);
  Field format = field_or(field_get(key, "quantization"), field_get(recipe->root, "quantization"));
  return read_optional_format(format, &draft->format, error) &&
         read_config(draft, &recipe->model, field_get(key, "confidence_threshold"), error);
}

TensorSource *draft_tensors(Draft *draft, Error *error) {
  TensorSource *source = checkpoint_tensors(&draft->files, &draft->config.model, error);
  if (!source || resolve_prefixes(&draft->files.job->arena, source, &architecture_dspark, error))
    return source;
  source_close(source);
  return NULL;
}
