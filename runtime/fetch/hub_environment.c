#include "hub_environment.h"

#include "hub_cache.h"
#include "runtime/embedded/core/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum { MAX_FOLDER_SIZE = 2048 }; // which leaves room for every path that is built from it

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && value[0] ? value : NULL;
}

// The name that takes effect, of a variable and its older one.
static const char *either(const char *name, const char *older_name) {
  return variable(name) ? name : older_name;
}

static bool variable_is_true(const char *name) {
  const char *value = variable(name);
  return value && (!strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "yes") ||
                   !strcasecmp(value, "on"));
}

// The value of the $NAME or ${NAME} that `*text` starts with, which it then moves past; or NULL.
static const char *take_reference(const char **text) {
  if (**text != '$') return NULL;
  bool has_braces = (*text)[1] == '{';
  const char *start = *text + 1 + has_braces, *end = start + strspn(start, NAME_CHARACTERS);
  Path name;
  const char *value =
      has_braces && *end != '}' ? NULL : getenv(hub_path(name, "%.*s", (int)(end - start), start));
  if (value) *text = end + has_braces;
  return value;
}

// The path in a variable, or else `folder`/`default_name`. No shell has expanded what a .env file sets.
static char *path_variable(Path path, const char *name, const char *folder, const char *default_name) {
  const char *text = variable(name), *home = variable("HOME");
  if (!text) return hub_path(path, "%s/%s", folder, default_name);
  bool is_in_home = home && !strncmp(text, "~/", 2);
  hub_path(path, "%s", is_in_home ? home : "");
  for (text += is_in_home; *text;) {
    const char *value = take_reference(&text);
    size_t size = strlen(path);
    snprintf(path + size, sizeof(Path) - size, "%s", value ? value : (char[]){*text++, '\0'});
  }
  return path;
}

static ingot_status read_folder(FetchHub *hub, const char *home, ingot_error *error) {
  Path cache;
  const char *slash = strchr(hub->repository, '/');
  hub_path(hub->folder, "%s/models--%.*s--%s",
           path_variable(cache, either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), home, "hub"),
           (int)(slash - hub->repository), hub->repository, slash + 1);
  if (strlen(hub->folder) <= MAX_FOLDER_SIZE) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the path of the Hugging Face cache is too long");
}

static ingot_status read_endpoint(FetchHub *hub, ingot_error *error) {
  const char *endpoint = variable("HF_ENDPOINT") ? variable("HF_ENDPOINT") : "https://huggingface.co";
  size_t size = strlen(endpoint);
  while (size && endpoint[size - 1] == '/') size--;
  if (size >= sizeof hub->endpoint || !strstr(endpoint, "://"))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "HF_ENDPOINT must be an address such as https://HOST");
  memcpy(hub->endpoint, endpoint, size);
  return INGOT_OK;
}

static void read_token(FetchHub *hub, const char *home) {
  if (variable_is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return;
  const char *name = either("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
  if (variable(name)) hub_copy_word(hub->token, sizeof hub->token, variable(name));
  hub->token_source = hub->token[0] ? name : "`hf auth login`";
  Path path;
  if (!hub->token[0])
    hub_read_word(path_variable(path, "HF_TOKEN_PATH", home, "token"), hub->token, sizeof hub->token);
}

ingot_status hub_read_environment(FetchHub *hub, ingot_error *error) {
  Path user_cache, home;
  path_variable(user_cache, "XDG_CACHE_HOME", variable("HOME") ? variable("HOME") : ".", ".cache");
  path_variable(home, "HF_HOME", user_cache, "huggingface");
  TRY(read_folder(hub, home, error));
  TRY(read_endpoint(hub, error));
  read_token(hub, home);
  const char *timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT");
  long seconds = timeout ? strtol(timeout, NULL, 10) : 0;
  hub->client =
      (FetchClient){.token = hub->token[0] ? hub->token : NULL,
                    .token_origin = hub->endpoint,
                    .attempts = FETCH_ATTEMPTS,
                    .stall_seconds = seconds > 0 && seconds <= 3600 ? seconds : FETCH_STALL_SECONDS};
  const char *offline = either("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
  hub->offline = variable_is_true(offline);
  hub->offline_variable = hub->offline ? offline : NULL;
  return INGOT_OK;
}
