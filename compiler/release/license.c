#include "compiler/release/license.h"

#include "compiler/base/path.h"
#include "compiler/recipe/draft.h"
#include "compiler/weights/gguf.h"

#include <string.h>

// A model card starts with YAML between two lines of "---".
static const char *card_value(Job *job, const char *card, const char *key) {
  const char *end = starts_with(card, "---") ? strstr(card + 3, "\n---") : NULL;
  const char *line = end ? strstr(card, arena_format(&job->arena, "\n%s:", key)) : NULL;
  if (!line || line > end) return NULL;
  const char *value = line + strlen(key) + 2;
  value += strspn(value, " ");
  if (value[0] == '\n' && value[1 + strspn(value + 1, " ")] != '-') return NULL;
  value += strspn(value, " \n-[\"'"); // of a list, the first item
  int size = (int)strcspn(value, "\n#,]\"'");
  while (size && value[size - 1] == ' ') size--;
  return size && value < end ? arena_format(&job->arena, "%.*s", size, value) : NULL;
}

// The Hub calls a licence of the model's own "other", and gives its name apart.
static const char *prefer_name(const char *license, const char *name) {
  return license && name && !strcmp(license, "other") ? name : license;
}

// A card that cannot be read is only noted, but a server that fails would give another manifest next time.
static bool read_stated(Checkpoint *checkpoint, const char **license, Error *error) {
  Job *job = checkpoint->job;
  const json_t *metadata = checkpoint->gguf ? checkpoint->gguf->metadata : NULL;
  if (metadata) {
    *license = prefer_name(json_string_value(json_object_get(metadata, "general.license")),
                           json_string_value(json_object_get(metadata, "general.license.name")));
    return true;
  }
  const char *path;
  bool looked = checkpoint_file(checkpoint, "README.md", &path, error);
  if (!looked && checkpoint->hub)
    return fail_within(error, "the recipe has no `license`, and the model card cannot be read");
  const char *card = looked && path ? job_read_text(job, path, error) : NULL;
  if (path && !card) job_note(job, arena_format(&job->arena, "the licence is not known: %s", error->message));
  *license =
      card ? prefer_name(card_value(job, card, "license"), card_value(job, card, "license_name")) : NULL;
  return true;
}

static bool add_license(const char **licenses, Checkpoint *addition, Error *error) {
  const char *added = NULL;
  if (*licenses && !read_stated(addition, &added, error)) return false;
  if (added && strcmp(added, *licenses))
    *licenses = arena_format(&addition->job->arena, "%s AND %s", *licenses, added);
  return true;
}

bool license_find(Recipe *recipe, const char **license, Error *error) {
  *license = recipe->license;
  if (*license) return true;
  bool found = read_stated(&recipe->weights, license, error) &&
               (!recipe->adapter || add_license(license, &recipe->adapter->files, error)) &&
               (!recipe->draft || add_license(license, &recipe->draft->files, error));
  if (!job_keep(recipe->job, json_string(*license))) *license = NULL; // it must be UTF-8
  return found;
}
