// The cache of a repository holds refs/REVISION (a commit), blobs/HASH, snapshots/COMMIT/NAME (a link to a
// blob) and .no_exist/COMMIT/NAME (a file known to be absent). Only .listings/COMMIT.json is Ingot's own.
#include "hub.h"

#include "runtime/embedded/core/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

enum { COMMIT_DIGITS = FETCH_GIT_DIGITS };

// These bounds leave room for every path and address that is built from them.
enum { MAX_FOLDER_SIZE = 2048, MAX_NAME_SIZE = 255 };

enum { MAX_LISTING_SIZE = 16 << 20 };

typedef char Path[FETCH_PATH_SIZE];

__attribute__((format(printf, 2, 3))) static char *format_path(Path path, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(path, FETCH_PATH_SIZE, format, arguments);
  va_end(arguments);
  return path;
}

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && value[0] ? value : NULL;
}

static bool variable_is_true(const char *name) {
  const char *value = variable(name);
  return value && (!strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "yes") ||
                   !strcasecmp(value, "on"));
}

// The path in a variable, with "~/" expanded, or else `folder`/`name`.
static char *path_variable(Path path, const char *name, const char *folder, const char *default_name) {
  const char *value = variable(name), *home = variable("HOME");
  if (!value) return format_path(path, "%s/%s", folder, default_name);
  if (home && !strncmp(value, "~/", 2)) return format_path(path, "%s%s", home, value + 1);
  return format_path(path, "%s", value);
}

static bool is_hash(const char *text) {
  return fetch_is_hex(text, FETCH_SHA256_DIGITS) || fetch_is_hex(text, FETCH_GIT_DIGITS);
}

static bool exists(const char *path) { return !access(path, F_OK); }

static void copy_word(char *word, size_t capacity, const char *text) {
  text += strspn(text, " \t\r\n");
  snprintf(word, capacity, "%.*s", (int)strcspn(text, " \t\r\n"), text);
}

static void read_word(const char *path, char *word, size_t capacity) {
  char line[1024];
  FILE *file = fopen(path, "r");
  if (!file) return;
  if (fgets(line, sizeof line, file)) copy_word(word, capacity, line);
  fclose(file);
}

// For the cache's bookkeeping, which a read-only cache can do without.
static void try_to_write(Path path, const char *text) {
  Path temporary;
  fetch_make_parents(format_path(temporary, "%s.%ld", path, (long)getpid()));
  FILE *file = fopen(temporary, "w");
  if (!file) return;
  bool written = fputs(text, file) >= 0;
  if (fclose(file) || !written || rename(temporary, path)) unlink(temporary);
}

static bool parse_name(FetchHub *hub, const char *name) {
  size_t organization = strspn(name, WORD_CHARACTERS);
  if (!organization || name[organization] != '/' || strstr(name, "..")) return false;
  size_t model = strspn(name + organization + 1, WORD_CHARACTERS), size = organization + 1 + model;
  if (!model || size >= sizeof hub->repository || (name[size] && name[size] != '@')) return false;
  const char *revision = name[size] ? name + size + 1 : "main";
  size_t revision_size = strspn(revision, WORD_CHARACTERS "/+");
  if (!revision_size || revision[revision_size] || revision_size >= sizeof hub->revision) return false;
  memcpy(hub->repository, name, size);
  memcpy(hub->revision, revision, revision_size);
  if (fetch_is_hex(revision, COMMIT_DIGITS)) memcpy(hub->commit, revision, COMMIT_DIGITS);
  return true;
}

static ingot_status read_environment(FetchHub *hub, ingot_error *error) {
  Path user_cache, home, older_cache, cache, token_file;
  path_variable(user_cache, "XDG_CACHE_HOME", variable("HOME") ? variable("HOME") : ".", ".cache");
  path_variable(home, "HF_HOME", user_cache, "huggingface");
  path_variable(older_cache, "HUGGINGFACE_HUB_CACHE", home, "hub");
  path_variable(cache, "HF_HUB_CACHE", older_cache, ".");
  const char *slash = strchr(hub->repository, '/');
  format_path(hub->folder, "%s/models--%.*s--%s", variable("HF_HUB_CACHE") ? cache : older_cache,
              (int)(slash - hub->repository), hub->repository, slash + 1);
  if (strlen(hub->folder) > MAX_FOLDER_SIZE)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the path of the Hugging Face cache is too long");

  const char *endpoint = variable("HF_ENDPOINT") ? variable("HF_ENDPOINT") : "https://huggingface.co";
  size_t size = strlen(endpoint);
  while (size && endpoint[size - 1] == '/') size--;
  if (size >= sizeof hub->endpoint || !strstr(endpoint, "://"))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "HF_ENDPOINT must be an address such as https://HOST");
  memcpy(hub->endpoint, endpoint, size);

  if (variable("HF_TOKEN"))
    copy_word(hub->token, sizeof hub->token, variable("HF_TOKEN"));
  else
    read_word(path_variable(token_file, "HF_TOKEN_PATH", home, "token"), hub->token, sizeof hub->token);
  const char *timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT");
  long seconds = timeout ? strtol(timeout, NULL, 10) : 0;
  hub->client =
      (FetchClient){.token = hub->token[0] ? hub->token : NULL,
                    .token_origin = hub->endpoint,
                    .attempts = FETCH_ATTEMPTS,
                    .stall_seconds = seconds > 0 && seconds <= 3600 ? seconds : FETCH_STALL_SECONDS};
  hub->offline = variable_is_true("HF_HUB_OFFLINE");
  return INGOT_OK;
}

// Finds the commit that the revision stood for when it was last fetched.
static bool find_cached_commit(const FetchHub *hub, char commit[COMMIT_DIGITS + 1]) {
  Path path;
  memcpy(commit, hub->commit, sizeof hub->commit);
  if (!commit[0])
    read_word(format_path(path, "%s/refs/%s", hub->folder, hub->revision), commit, sizeof hub->commit);
  return fetch_is_hex(commit, COMMIT_DIGITS) &&
         exists(format_path(path, "%s/snapshots/%s", hub->folder, commit));
}

ingot_status fetch_hub_open(FetchHub *hub, const char *name, ingot_error *error) {
  memset(hub, 0, sizeof *hub);
  if (!parse_name(hub, name))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT,
                      "hf:%s is not of the form hf:ORG/NAME or hf:ORG/NAME@REVISION", name);
  ingot_status status = read_environment(hub, error);
  if (status) return status;
  if (!hub->offline) return fetch_open(&hub->client, error);
  char commit[sizeof hub->commit];
  if (!find_cached_commit(hub, commit))
    return ingot_fail(error, INGOT_ERROR_IO, "hf:%s is not in the cache (%s), and HF_HUB_OFFLINE is set",
                      name, hub->folder);
  memcpy(hub->commit, commit, sizeof commit);
  return INGOT_OK;
}

void fetch_hub_close(FetchHub *hub) { fetch_close(&hub->client); }

static void append_escaped(Path url, const char *text, const char *kept) {
  char *end = url + strlen(url);
  for (; *text; text++) end += snprintf(end, 4, strchr(kept, *text) ? "%c" : "%%%02X", (unsigned char)*text);
}

static char *format_url(Path url, const FetchHub *hub, const char *name) {
  format_path(url, "%s/%s/resolve/", hub->endpoint, hub->repository);
  append_escaped(url, hub->commit[0] ? hub->commit : hub->revision, WORD_CHARACTERS);
  append_escaped(url, "/", "/");
  append_escaped(url, name, WORD_CHARACTERS "/");
  return url;
}

static ingot_status explain_answer(const FetchHub *hub, const FetchInfo *info, ingot_error *error) {
  bool absent = info->status == 404 && (!info->error_code[0] || !strcmp(info->error_code, "EntryNotFound"));
  if (info->status == 200 || absent) return INGOT_OK;
  if (!strcmp(info->error_code, "RevisionNotFound"))
    return ingot_fail(error, INGOT_ERROR_IO, "hf:%s has no revision %s", hub->repository, hub->revision);
  const char *cause = !strcmp(info->error_code, "GatedRepo") ? "the model is gated: accept its terms there"
                                                             : "the name is wrong or the model is not public";
  const char *remedy =
      hub->client.token ? "check that your token (HF_TOKEN) has access" : "set HF_TOKEN if it needs a token";
  return ingot_fail(error, INGOT_ERROR_IO, "hf:%s: %s answered HTTP %ld; %s; %s", hub->repository,
                    hub->endpoint, info->status, cause, remedy);
}

// Asks the server about a file. If the very first question fails and the cache has the revision, the hub
// goes offline instead.
static ingot_status describe(FetchHub *hub, const char *name, FetchInfo *info, ingot_error *error) {
  Path path;
  char cached[sizeof hub->commit];
  bool may_fall_back = !hub->answered && find_cached_commit(hub, cached);
  FetchClient client = hub->client;
  if (may_fall_back) client.attempts = 2;
  ingot_error *cause = may_fall_back ? &hub->fallback : error;
  ingot_status status = fetch_head(&client, format_url(path, hub, name), info, cause);
  if (!status) status = explain_answer(hub, info, cause);
  if (status && !may_fall_back) return status;
  if (status) {
    hub->offline = true;
    memcpy(hub->commit, cached, sizeof cached);
    return INGOT_OK;
  }
  hub->answered = true;
  hub->fallback.message[0] = '\0';
  if (!hub->commit[0] && fetch_is_hex(info->commit, COMMIT_DIGITS)) {
    memcpy(hub->commit, info->commit, COMMIT_DIGITS);
    try_to_write(format_path(path, "%s/refs/%s", hub->folder, hub->revision), hub->commit);
  }
  if (hub->commit[0] && info->status == 404)
    try_to_write(format_path(path, "%s/.no_exist/%s/%s", hub->folder, hub->commit, name), "");
  return INGOT_OK;
}

// Whether the cache can answer for the file. If so `path` is the answer, empty for "absent".
static bool look_in_cache(const FetchHub *hub, const char *name, Path path) {
  if (!hub->commit[0]) return false;
  if (exists(format_path(path, "%s/snapshots/%s/%s", hub->folder, hub->commit, name))) return true;
  bool absent =
      hub->offline || exists(format_path(path, "%s/.no_exist/%s/%s", hub->folder, hub->commit, name));
  path[0] = '\0';
  return absent;
}

static ingot_status link_snapshot(const FetchHub *hub, const char *name, const char *hash, Path path,
                                  ingot_error *error) {
  Path target = "../../";
  size_t size = strlen(target);
  for (const char *slash = name; (slash = strchr(slash, '/')); slash++) size += sprintf(target + size, "../");
  sprintf(target + size, "blobs/%s", hash);
  fetch_make_parents(format_path(path, "%s/snapshots/%s/%s", hub->folder, hub->commit, name));
  if (!symlink(target, path) || exists(path)) return INGOT_OK;
  if (!unlink(path) && !symlink(target, path)) return INGOT_OK; // a broken link was in the way
  // On a file system without links, the blob itself moves into the snapshot.
  if (!rename(format_path(target, "%s/blobs/%s", hub->folder, hash), path)) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
}

// A plain file server names no commit, and its ETag is no hash. Its files are fetched anew on each run.
static ingot_status download(FetchHub *hub, const char *name, const FetchInfo *info, Path path,
                             ingot_error *error) {
  Path url;
  bool hashed = is_hash(info->etag);
  if (hashed)
    format_path(path, "%s/blobs/%s", hub->folder, info->etag);
  else if (hub->commit[0])
    format_path(path, "%s/snapshots/%s/%s", hub->folder, hub->commit, name);
  else
    format_path(path, "%s/unversioned/%s/%s", hub->folder, hub->revision, name);
  fetch_make_parents(path);
  FetchFile file = {format_url(url, hub, name), path, hashed ? info->etag : "", info->size,
                    .is_named_by_hash = true};
  ingot_status status = fetch_download(&hub->client, &file, error);
  return status || !hashed || !hub->commit[0] ? status : link_snapshot(hub, name, info->etag, path, error);
}

static ingot_status check_name(const char *name, ingot_error *error) {
  if (strlen(name) <= MAX_NAME_SIZE) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_ARGUMENT, "%s is too long a name", name);
}

ingot_status fetch_hub_file(FetchHub *hub, const char *name, char path[FETCH_PATH_SIZE], ingot_error *error) {
  TRY(check_name(name, error));
  if (look_in_cache(hub, name, path)) return INGOT_OK;
  FetchInfo info;
  ingot_status status = describe(hub, name, &info, error);
  if (status || look_in_cache(hub, name, path)) return status;
  path[0] = '\0';
  return info.status == 404 ? INGOT_OK : download(hub, name, &info, path, error);
}

static ingot_status ask_for_listing(FetchHub *hub, FetchText *text, ingot_error *error) {
  Path url;
  format_path(url, "%s/api/models/%s/revision/", hub->endpoint, hub->repository);
  append_escaped(url, hub->commit[0] ? hub->commit : hub->revision, WORD_CHARACTERS);
  text->bytes = calloc(text->limit + 1, 1);
  if (!text->bytes) return ingot_fail(error, INGOT_ERROR_MEMORY, "out of memory");
  return fetch_text(&hub->client, url, text, error);
}

// Only the listing of a commit is kept. One that is damaged is fetched anew.
ingot_status fetch_hub_listing(FetchHub *hub, json_t **listing, ingot_error *error) {
  Path path;
  format_path(path, "%s/.listings/%s.json", hub->folder, hub->commit);
  *listing = hub->commit[0] ? json_load_file(path, 0, NULL) : NULL;
  if (*listing || hub->offline) return INGOT_OK;
  FetchText text = {.limit = MAX_LISTING_SIZE};
  ingot_status status = ask_for_listing(hub, &text, error);
  if (!status && text.status == 200) *listing = json_loadb(text.bytes, text.size, 0, NULL);
  if (*listing && hub->commit[0]) {
    text.bytes[text.size] = '\0';
    try_to_write(path, text.bytes);
  }
  free(text.bytes);
  return status;
}

bool fetch_hub_cached_hash(const char *path, FetchHash hash) {
  Path target = "";
  if (readlink(path, target, sizeof target - 1) < 0) format_path(target, "%s", path);
  const char *name = strrchr(target, '/');
  hash[0] = '\0';
  if (name && name - target >= 5 && !strncmp(name - 5, "blobs", 5) && is_hash(name + 1))
    memcpy(hash, name + 1, strlen(name));
  return hash[0];
}

ingot_status fetch_hub_probe(FetchHub *hub, const char *name, bool *is_there, FetchHash hash,
                             ingot_error *error) {
  Path path;
  FetchInfo info = {0};
  TRY(check_name(name, error));
  if (!look_in_cache(hub, name, path)) TRY(describe(hub, name, &info, error));
  bool cached = look_in_cache(hub, name, path);
  *is_there = cached ? path[0] != '\0' : info.status == 200;
  hash[0] = '\0';
  if (cached)
    fetch_hub_cached_hash(path, hash);
  else if (is_hash(info.etag))
    memcpy(hash, info.etag, sizeof(FetchHash));
  return INGOT_OK;
}

ingot_status fetch_hub_locate(FetchHub *hub, const char *name, char url[FETCH_PATH_SIZE], FetchInfo *info,
                              ingot_error *error) {
  TRY(check_name(name, error));
  if (hub->offline) return ingot_fail(error, INGOT_ERROR_IO, "HF_HUB_OFFLINE is set");
  TRY(fetch_head(&hub->client, format_url(url, hub, name), info, error));
  if (fetch_is_hex(info->commit, COMMIT_DIGITS)) memcpy(hub->commit, info->commit, COMMIT_DIGITS);
  format_url(url, hub, name);
  return explain_answer(hub, info, error);
}
