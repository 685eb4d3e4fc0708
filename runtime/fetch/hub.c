#include "hub_cache.h"
#include "hub_environment.h"

#include "runtime/common/folders.h"
#include "runtime/common/stamp.h"
#include "runtime/embedded/core/base.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COMMIT_DIGITS = FETCH_GIT_DIGITS };

enum { MAX_NAME_SIZE = 255 }; // which leaves room for every path and address that is built from a name
enum { MAX_LISTING_SIZE = 16 << 20 };

static bool exists(const char *path) { return !access(path, F_OK); }

static bool parse_name(FetchHub *hub, const char *name) {
  size_t organization = strspn(name, HUB_WORD_CHARACTERS);
  if (!organization || name[organization] != '/' || strstr(name, "..")) return false;
  size_t model = strspn(name + organization + 1, HUB_WORD_CHARACTERS), size = organization + 1 + model;
  if (!model || size >= sizeof hub->repository || (name[size] && name[size] != '@')) return false;
  const char *revision = name[size] ? name + size + 1 : "main";
  size_t revision_size = strspn(revision, HUB_WORD_CHARACTERS "/+");
  if (!revision_size || revision[revision_size] || revision_size >= sizeof hub->revision) return false;
  memcpy(hub->repository, name, size);
  memcpy(hub->revision, revision, revision_size);
  if (fetch_is_hex(revision, COMMIT_DIGITS)) memcpy(hub->commit, revision, COMMIT_DIGITS);
  return true;
}

// Finds the commit that the revision stood for when it was last fetched.
static bool find_cached_commit(const FetchHub *hub, char commit[COMMIT_DIGITS + 1]) {
  Path path;
  memcpy(commit, hub->commit, sizeof hub->commit);
  if (!commit[0])
    hub_read_word(hub_path(path, "%s/refs/%s", hub->folder, hub->revision), commit, sizeof hub->commit);
  return fetch_is_hex(commit, COMMIT_DIGITS) &&
         exists(hub_path(path, "%s/snapshots/%s", hub->folder, commit));
}

bool fetch_hub_has_snapshot(const FetchHub *hub) {
  char commit[sizeof hub->commit];
  return hub->folder[0] && find_cached_commit(hub, commit);
}

ingot_status fetch_hub_open(FetchHub *hub, const char *name, ingot_error *error) {
  memset(hub, 0, sizeof *hub);
  if (!parse_name(hub, name))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT,
                      "hf:%s is not of the form hf:ORG/NAME or hf:ORG/NAME@REVISION", name);
  ingot_status status = hub_read_environment(hub, error);
  if (status) return status;
  if (!hub->offline) return fetch_open(&hub->client, error);
  char commit[sizeof hub->commit];
  if (!find_cached_commit(hub, commit))
    return ingot_fail(error, INGOT_ERROR_IO, "hf:%s is not in the cache (%s), and %s is set", name,
                      hub->folder, hub->offline_variable);
  memcpy(hub->commit, commit, sizeof commit);
  return INGOT_OK;
}

void fetch_hub_close(FetchHub *hub) { fetch_close(&hub->client); }

static void append_escaped(Path url, const char *text, const char *kept) {
  char *end = url + strlen(url);
  for (; *text; text++) end += snprintf(end, 4, strchr(kept, *text) ? "%c" : "%%%02X", (unsigned char)*text);
}

static char *format_url(Path url, const FetchHub *hub, const char *name) {
  hub_path(url, "%s/%s/resolve/", hub->endpoint, hub->repository);
  append_escaped(url, hub->commit[0] ? hub->commit : hub->revision, HUB_WORD_CHARACTERS);
  append_escaped(url, "/", "/");
  append_escaped(url, name, HUB_WORD_CHARACTERS "/");
  return url;
}

static bool is_answer(const FetchInfo *info) {
  return info->status == 200 ||
         (info->status == 404 && (!info->error_code[0] || !strcmp(info->error_code, "EntryNotFound")));
}

static ingot_status explain_refusal(const FetchHub *hub, const FetchInfo *info, ingot_error *error) {
  if (!strcmp(info->error_code, "RevisionNotFound"))
    return ingot_fail(error, INGOT_ERROR_IO, "hf:%s has no revision %s", hub->repository, hub->revision);
  const char *cause = !strcmp(info->error_code, "GatedRepo") ? "the model is gated: accept its terms there"
                                                             : "the name is wrong or the model is not public";
  Path remedy = "set HF_TOKEN if it needs a token";
  if (!hub->token_source) hub_path(remedy, "HF_HUB_DISABLE_IMPLICIT_TOKEN is set, so no token was sent");
  if (hub->client.token && info->status == 401)
    hub_path(remedy, "or else the token from %s is wrong or has expired, and needs renewing",
             hub->token_source);
  else if (hub->client.token)
    hub_path(remedy, "check that the token from %s has access", hub->token_source);
  return ingot_fail(error, INGOT_ERROR_IO, "hf:%s: %s answered HTTP %ld; %s; %s", hub->repository,
                    fetch_public(hub->endpoint).text, info->status, cause, remedy);
}

// The token of a browser login expires, and only Hugging Face's client renews it. A public model needs none.
static bool answers_without_token(FetchHub *hub, FetchClient client, const char *url, FetchInfo *info) {
  FetchInfo anonymous;
  client.token = NULL;
  if (fetch_head(&client, url, &anonymous, NULL) || !is_answer(&anonymous)) return false;
  fetch_notice(&client, "the token from %s is wrong or has expired; going on without it", hub->token_source);
  hub->client.token = NULL;
  *info = anonymous;
  return true;
}

static ingot_status ask(FetchHub *hub, const char *name, unsigned attempts, FetchInfo *info,
                        ingot_error *error) {
  Path url;
  FetchClient client = hub->client;
  client.attempts = attempts;
  TRY(fetch_head(&client, format_url(url, hub, name), info, error));
  if (is_answer(info) ||
      (info->status == 401 && client.token && answers_without_token(hub, client, url, info)))
    return INGOT_OK;
  return explain_refusal(hub, info, error);
}

// Asks the server about a file. If the very first question fails and the cache has the revision, the hub
// goes offline instead.
static ingot_status describe(FetchHub *hub, const char *name, FetchInfo *info, ingot_error *error) {
  Path path;
  char cached[sizeof hub->commit];
  bool may_fall_back = !hub->answered && find_cached_commit(hub, cached);
  ingot_status status = may_fall_back ? ask(hub, name, 2, info, &hub->fallback)
                                      : ask(hub, name, hub->client.attempts, info, error);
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
    hub_try_to_write(hub_path(path, "%s/refs/%s", hub->folder, hub->revision), hub->commit);
  }
  if (hub->commit[0] && info->status == 404)
    hub_try_to_write(hub_path(path, "%s/.no_exist/%s/%s", hub->folder, hub->commit, name), "");
  return INGOT_OK;
}

static char *snapshot_path(Path path, const FetchHub *hub, const char *name) {
  return hub_path(path, "%s/snapshots/%s/%s", hub->folder, hub->commit, name);
}

// Whether the cache can answer for the file. If so `path` is the answer, empty for "absent".
static bool look_in_cache(const FetchHub *hub, const char *name, Path path) {
  if (hub->commit[0] && exists(snapshot_path(path, hub, name))) return true;
  bool is_absent =
      hub->commit[0] && exists(hub_path(path, "%s/.no_exist/%s/%s", hub->folder, hub->commit, name));
  path[0] = '\0';
  return is_absent;
}

// Only the user can say that what the cache lacks is not needed: the file might change the pack.
static ingot_status do_without(const FetchHub *hub, const char *name, ingot_error *error) {
  Path path;
  struct stat link;
  if (!lstat(snapshot_path(path, hub, name), &link))
    return ingot_fail(error, INGOT_ERROR_IO, "%s is a broken link, and cannot be downloaded again offline",
                      path);
  if (hub->offline_variable) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_IO,
                    "the cache cannot say whether hf:%s has %s (HF_HUB_OFFLINE=1 takes it that it has not), "
                    "and the server failed: %s",
                    hub->repository, name, hub->fallback.message);
}

static ingot_status check_name(const char *name, ingot_error *error) {
  if (strlen(name) <= MAX_NAME_SIZE) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_ARGUMENT, "%s is too long a name", name);
}

// Gives the file's path if the cache has it, or else an empty one. `info` is zero unless the server was
// asked.
static ingot_status look_up(FetchHub *hub, const char *name, Path path, FetchInfo *info, ingot_error *error) {
  *info = (FetchInfo){0};
  TRY(check_name(name, error));
  if (look_in_cache(hub, name, path)) return INGOT_OK;
  if (!hub->offline) TRY(describe(hub, name, info, error));
  return look_in_cache(hub, name, path) || !hub->offline ? INGOT_OK : do_without(hub, name, error);
}

static ingot_status link_snapshot(const FetchHub *hub, const char *name, const char *hash, Path path,
                                  ingot_error *error) {
  Path target = "../../";
  size_t size = strlen(target);
  for (const char *slash = name; (slash = strchr(slash, '/')); slash++) size += sprintf(target + size, "../");
  sprintf(target + size, "blobs/%s", hash);
  make_parents(snapshot_path(path, hub, name));
  Path blob;
  hub_path(blob, "%s/blobs/%s", hub->folder, hash);
  if (!symlink(target, path) || is_same_file(path, blob)) return INGOT_OK;
  if (!exists(blob) && exists(path)) return INGOT_OK; // another process has moved it
  if (!unlink(path) && !symlink(target, path))
    return INGOT_OK; // a broken link or a damaged copy was in the way
  // On a file system without links, the blob itself moves into the snapshot.
  if (!rename(blob, path)) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
}

// A plain file server names no commit, and its ETag is no hash. Its files are fetched anew on each run.
static ingot_status download(FetchHub *hub, const char *name, const FetchInfo *info, Path path,
                             ingot_error *error) {
  Path url;
  bool hashed = hub_is_hash(info->etag);
  if (hashed)
    hub_path(path, "%s/blobs/%s", hub->folder, info->etag);
  else if (hub->commit[0])
    snapshot_path(path, hub, name);
  else
    hub_path(path, "%s/unversioned/%s/%s", hub->folder, hub->revision, name);
  make_parents(path);
  FetchFile file = {format_url(url, hub, name), path, hashed ? info->etag : "", info->size};
  if (!hashed || !hub_was_checked(hub->folder, path)) TRY(fetch_download(&hub->client, &file, error));
  if (hashed && hub->commit[0]) TRY(link_snapshot(hub, name, info->etag, path, error));
  if (hashed || hub->commit[0]) hub_mark_checked(hub->folder, path);
  return INGOT_OK;
}

// A small file may have been edited by hand, so it is kept.
static void announce_repair(const FetchHub *hub, const char *name, const char *path, const char *hash) {
  Path kept;
  bool is_small = strlen(hash) == FETCH_GIT_DIGITS;
  if (is_small) make_parents(hub_path(kept, "%s/.replaced/%s", hub->folder, hash));
  if (is_small) unlink(kept);
  bool is_kept = is_small && !linkat(AT_FDCWD, path, AT_FDCWD, kept, AT_SYMLINK_FOLLOW);
  fetch_notice(&hub->client,
               "%s of hf:%s is damaged or was edited in the cache, so it is downloaded again%s%s", name,
               hub->repository, is_kept ? "; the old copy is now " : "", is_kept ? kept : "");
}

// A link's target names the hash. Where the cache has no links, only the server knows it.
static ingot_status check_cached(FetchHub *hub, const char *name, Path path, FetchInfo *info,
                                 ingot_error *error) {
  FetchHash hash;
  if (hub_was_checked(hub->folder, path)) return INGOT_OK;
  if (fetch_hub_cached_hash(path, hash) && fetch_hub_is_sound(hub->folder, path, hash)) return INGOT_OK;
  if (!hub->offline && !info->status) TRY(describe(hub, name, info, error));
  if (!hub->offline && info->status == 200 && hub_is_hash(info->etag)) {
    if (!hash[0] && fetch_hub_is_sound(hub->folder, path, info->etag)) return INGOT_OK;
    announce_repair(hub, name, path, info->etag);
    return download(hub, name, info, path, error);
  }
  if (!hash[0]) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_IO,
                    "%s is damaged or was edited, and must be downloaded again, which needs the server",
                    path);
}

ingot_status fetch_hub_file(FetchHub *hub, const char *name, char path[FETCH_PATH_SIZE], ingot_error *error) {
  FetchInfo info;
  TRY(look_up(hub, name, path, &info, error));
  if (path[0]) return check_cached(hub, name, path, &info, error);
  return info.status == 200 ? download(hub, name, &info, path, error) : INGOT_OK;
}

static ingot_status ask_for_listing(FetchHub *hub, FetchText *text, ingot_error *error) {
  Path url;
  hub_path(url, "%s/api/models/%s/revision/", hub->endpoint, hub->repository);
  append_escaped(url, hub->commit[0] ? hub->commit : hub->revision, HUB_WORD_CHARACTERS);
  text->bytes = calloc(text->limit + 1, 1);
  if (!text->bytes) return ingot_fail(error, INGOT_ERROR_MEMORY, "out of memory");
  return fetch_text(&hub->client, url, text, error);
}

// Only the listing of a commit is kept. One that is damaged is fetched anew.
ingot_status fetch_hub_listing(FetchHub *hub, json_t **listing, ingot_error *error) {
  Path path;
  hub_path(path, "%s/.listings/%s.json", hub->folder, hub->commit);
  *listing = hub->commit[0] ? json_load_file(path, 0, NULL) : NULL;
  if (*listing || hub->offline) return INGOT_OK;
  FetchText text = {.limit = MAX_LISTING_SIZE};
  ingot_status status = ask_for_listing(hub, &text, error);
  if (!status && text.status == 200) *listing = json_loadb(text.bytes, text.size, 0, NULL);
  if (*listing && hub->commit[0]) {
    text.bytes[text.size] = '\0';
    hub_try_to_write(path, text.bytes);
  }
  free(text.bytes);
  return status;
}

ingot_status fetch_hub_probe(FetchHub *hub, const char *name, bool *is_there, FetchHash hash,
                             ingot_error *error) {
  Path path;
  FetchInfo info;
  TRY(look_up(hub, name, path, &info, error));
  *is_there = path[0] || info.status == 200;
  hash[0] = '\0';
  if (path[0])
    fetch_hub_cached_hash(path, hash);
  else if (hub_is_hash(info.etag))
    memcpy(hash, info.etag, sizeof(FetchHash));
  return INGOT_OK;
}

ingot_status fetch_hub_locate(FetchHub *hub, const char *name, char url[FETCH_PATH_SIZE], FetchInfo *info,
                              ingot_error *error) {
  TRY(check_name(name, error));
  if (hub->offline) return ingot_fail(error, INGOT_ERROR_IO, "%s is set", hub->offline_variable);
  TRY(ask(hub, name, hub->client.attempts, info, error));
  if (fetch_is_hex(info->commit, COMMIT_DIGITS)) memcpy(hub->commit, info->commit, COMMIT_DIGITS);
  format_url(url, hub, name);
  return INGOT_OK;
}
