#include "compiler/recipe/adapter.h"

#include "compiler/base/path.h"
#include "compiler/recipe/module_patterns.h"
#include "compiler/weights/contents.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define MERGE_IT "merge the adapter with peft's merge_and_unload(), and compile the result"

enum { DEFAULT_RANK = 8, DEFAULT_ALPHA = 8 };

// Any other key must be off, because each variant of LoRA that PEFT adds comes with a key of its own.
static const char *const KNOWN_KEYS[] = {
    "peft_type", "task_type", "base_model_name_or_path", "revision", "r", "lora_alpha", "rank_pattern",
    "alpha_pattern", "use_rslora", "init_lora_weights", "ensure_weight_tying",
    // These chose the tensors that the adapter holds.
    "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save", "bias",
    // These mattered only in training, or only to other kinds of layer.
    "peft_version", "auto_mapping", "inference_mode", "lora_dropout", "fan_in_fan_out", "merge_weights",
    "runtime_config", "megatron_core", "qalora_group_size", "eva_config", "loftq_config", "corda_config",
    NULL};

// The other ways to start an adapter take a part out of the base's weights.
static const char *const PLAIN_STARTS[] = {"gaussian", "eva", "orthogonal", "nora", NULL};

static bool is_among(const char *word, const char *const *words) {
  while (*words && strcmp(*words, word)) words++;
  return *words != NULL;
}

static bool is_off(Field field) {
  const json_t *value = field.value;
  if (json_is_array(value) || json_is_object(value))
    return !json_array_size(value) && !json_object_size(value);
  return !field_is_set(field) || json_is_false(value) || field_is_word(field, "false");
}

static bool refuse(Field field, const char *feature, const char *remedy, Error *error) {
  return field_fail(field, error, "is %.60s, and Ingot does not support %s; %s", field_text(field), feature,
                    remedy);
}

static bool check_config(Field config, Error *error) {
  Field type = field_get(config, "peft_type"), task = field_get(config, "task_type");
  if (!field_is_set(type)) return field_fail(type, error, "is missing");
  if (!field_is_word(type, "LORA")) return refuse(type, "any adapter but LORA", MERGE_IT, error);
  if (field_is_set(task) && !field_is_word(task, "CAUSAL_LM"))
    return refuse(task, "any task but CAUSAL_LM", "use an adapter that generates text", error);
  Field start = field_get(config, "init_lora_weights");
  if (json_is_string(start.value) && !field_is_word(start, "true") && !is_off(start) &&
      !is_among(lowercase(&config.document->job->arena, json_string_value(start.value)), PLAIN_STARTS))
    return refuse(start, "adapters that also change the base", MERGE_IT, error);
  const char *key;
  json_t *value;
  json_object_foreach (config.value, key, value) {
    Field field = field_get(config, key);
    if (!is_among(key, KNOWN_KEYS) && !is_off(field))
      return refuse(field, strcmp(key, "use_dora") ? "that option" : "DoRA", MERGE_IT, error);
  }
  return true;
}

static bool set_scale(LoraChange *change, Field rank, Field alpha, bool stabilized, Error *error) {
  uint32_t stated = DEFAULT_RANK;
  double strength = DEFAULT_ALPHA;
  if (!field_integer(rank, 1, INT32_MAX, &stated, error) || !field_number(alpha, -1e9, 1e9, &strength, error))
    return false;
  if (stated != change->rank)
    return field_fail(rank, error, "is %u, but tensor %.200s has rank %u", stated, change->a->name,
                      change->rank);
  change->scale = (float)(strength / (stabilized ? sqrt(stated) : stated)); // sqrt is exact on every host
  return true;
}

static bool set_scales(Arena *arena, Field config, Lora *lora, Error *error) {
  size_t count = lora->changes.count;
  const char **modules = NEW(arena, const char *, count);
  for (size_t i = 0; i < count; i++) {
    const char *name = lora->changes.items[i].name;
    modules[i] = arena_format(arena, "%.*s", (int)(strrchr(name, '.') - name), name);
  }
  Field *ranks = NEW(arena, Field, count), *alphas = NEW(arena, Field, count);
  bool stabilized = false;
  if (!match_module_patterns(field_get(config, "rank_pattern"), modules, count, ranks, error) ||
      !match_module_patterns(field_get(config, "alpha_pattern"), modules, count, alphas, error) ||
      !field_bool(field_get(config, "ensure_weight_tying"), &lora->tied_updates, error) ||
      !field_bool(field_get(config, "use_rslora"), &stabilized, error))
    return false;
  for (size_t i = 0; i < count; i++)
    if (lora->changes.items[i].a &&
        !set_scale(&lora->changes.items[i], field_or(ranks[i], field_get(config, "r")),
                   field_or(alphas[i], field_get(config, "lora_alpha")), stabilized, error))
      return false;
  return true;
}

bool adapter_read(Adapter *adapter, Error *error) {
  Checkpoint *files = &adapter->files;
  Job *job = files->job;
  const char *path;
  if (!checkpoint_file(files, ADAPTER_CONFIG, &path, error)) return false;
  if (!path || (files->file && path_ends_with(files->file, ".gguf")))
    return fail(error, "%s is not a PEFT adapter, which is a folder with an " ADAPTER_CONFIG, files->name);
  if (!document_read_json(job, path, &adapter->config, error) || !check_config(adapter->config, error))
    return false;
  const char *name =
      files->file && path_ends_with(files->file, ".safetensors") ? files->file : ADAPTER_WEIGHTS;
  bool is_there;
  if (!checkpoint_has(files, name, &is_there, error) ||
      (!is_there && !checkpoint_refuse_foreign(files, error)))
    return false;
  path = checkpoint_listed_file(files, NULL, name, error);
  return path && lora_open(&job->arena, path, &adapter->lora, error) &&
         set_scales(&job->arena, adapter->config, &adapter->lora, error);
}

void adapter_close(Adapter *adapter) {
  lora_close(&adapter->lora);
  checkpoint_close(&adapter->files);
}

// As in PEFT, a folder of that name comes before a repository. A downloaded config cannot name local files.
const char *adapter_base(const Adapter *adapter, Error *error) {
  Field base = field_get(adapter->config, "base_model_name_or_path");
  const char *name = json_string_length(base.value) ? json_string_value(base.value) : "", *revision = NULL;
  if (!adapter->files.hub && path_is_folder(name)) return name;
  const char *slash = strchr(name, '/');
  if (!isalnum((unsigned char)name[0]) || !slash || strchr(slash + 1, '/')) {
    field_fail(base, error,
               "is %.200s, which is neither a folder here nor ORG/NAME; name the base with --weights",
               field_text(base));
    return NULL;
  }
  if (!field_string(field_get(adapter->config, "revision"), &revision, error)) return NULL;
  return arena_format(&adapter->files.job->arena, "hf:%s%s%s", name, revision ? "@" : "",
                      revision ? revision : "");
}

bool adapter_reshape(Adapter *adapter, ModelConfig *model, Error *error) {
  Job *job = adapter->files.job;
  ModelConfig base = *model;
  if (!lora_unwrap(&job->arena, &adapter->lora, model->architecture, error) ||
      !lora_reshape(&adapter->lora, model, error))
    return false;
  if (model->vocab_size != base.vocab_size) {
    bool has_tokenizer;
    if (!checkpoint_has(&adapter->files, "tokenizer.json", &has_tokenizer, error)) return false;
    job_note(job,
             arena_format(&job->arena, "the adapter resizes the vocabulary from %u to %u%s", base.vocab_size,
                          model->vocab_size, has_tokenizer ? "" : ", and has no tokenizer.json of its own"));
  }
  if (model->tied_head != base.tied_head)
    job_note(job, "the adapter makes the tied head differ from the embedding, so the pack holds both");
  return true;
}
