#include "runtime/cli/pull/cache.h"

#include "runtime/cli/json_output.h"
#include "runtime/common/folders.h"
#include "runtime/common/lock.h"
#include "runtime/common/staged.h"
#include "runtime/embedded/core/macros.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ORIGIN_SUFFIX ".origin"
#define UNFINISHED PACK_SUFFIX FETCH_PARTIAL_SUFFIX

char *format_path(Path path, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int size = vsnprintf(path, sizeof(Path), format, arguments);
  va_end(arguments);
  if (size >= (int)sizeof(Path)) die(EXIT_FAILURE, "%.60s... is too long", fetch_public(path).text);
  return path;
}

char *cache_path(Path path, const char *name, const char *suffix) {
  return cache_path_in(path, "packs", name, suffix);
}

void cache_create(void) {
  Path path;
  make_parents(cache_path(path, "", ""));
}

const char *find_pulled_pack(const char *name) {
  static Path path;
  bool is_pulled = manifest_is_name(name) && !access(cache_path(path, name, PACK_SUFFIX), F_OK);
  return is_pulled ? path : NULL;
}

static void copy_member(char *text, size_t capacity, const json_t *object, const char *key) {
  const char *value = manifest_text(object, key);
  (void)snprintf(text, capacity, "%s", value ? value : "");
}

void origin_set_address(Origin *origin, const char *address) {
  format_path(origin->address, "%s", address);
  fetch_query_hash(address, origin->query_hash);
  origin->is_partial = false;
}

bool origin_has_address(const Origin *origin, const Origin *other) {
  return !strcmp(fetch_public(origin->address).text, fetch_public(other->address).text) &&
         !strcmp(origin->query_hash, other->query_hash);
}

// A record of version 1 holds the whole address.
bool cache_read_origin(const char *name, Origin *origin) {
  Path path;
  json_t *json =
      find_pulled_pack(name) ? json_load_file(cache_path(path, name, ORIGIN_SUFFIX), 0, NULL) : NULL;
  copy_member(path, sizeof path, json, "address");
  origin_set_address(origin, path);
  origin->is_partial = json_is_true(json_object_get(json, "partial"));
  if (origin->is_partial) copy_member(origin->query_hash, sizeof origin->query_hash, json, "query_hash");
  copy_member(origin->entry, sizeof origin->entry, json, "entry");
  copy_member(origin->sha256, sizeof origin->sha256, json, "sha256");
  json_decref(json);
  return origin->address[0];
}

json_t *cache_read_manifest(const char *name, ManifestPack *pack) {
  Path path;
  json_t *json = json_load_file(cache_path(path, name, CACHED_MANIFEST), JSON_ALLOW_NUL, NULL);
  if (!manifest_read_pack(path, json, pack, NULL)) return json;
  json_decref(json);
  return NULL;
}

static void store(const char *name, const char *suffix, const char *data, size_t size) {
  Path path;
  cache_path(path, name, suffix);
  if (data ? !replace_file(path, data, size, FILE_PRIVATE) : unlink(path) && errno != ENOENT)
    die(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
}

void cache_write_manifest(const char *name, const char *manifest, size_t size) {
  store(name, CACHED_MANIFEST, manifest, size);
}

void cache_write_origin(const char *name, const Origin *origin) {
  PublicAddress address = fetch_public(origin->address);
  char *text =
      json_as_text(json_pack("{si ss sb ss ss ss}", "version", 2, "address", address.text, "partial",
                             origin->is_partial || strcmp(address.text, origin->address) != 0, "query_hash",
                             origin->query_hash, "entry", origin->entry, "sha256", origin->sha256));
  store(name, ORIGIN_SUFFIX, text, strlen(text));
  free(text);
}

static bool take_name(const char *file, const char *suffix, Name name) {
  int size = (int)strlen(file) - (int)strlen(suffix);
  if (size <= 0 || size > MANIFEST_MAX_NAME || strcmp(file + size, suffix) != 0) return false;
  (void)snprintf(name, sizeof(Name), "%.*s", size, file);
  return manifest_is_name(name);
}

// NULL for a file that is not a pack or the start of one.
static json_t *describe(const char *file) {
  Name name;
  Path path;
  struct stat status;
  bool is_whole = take_name(file, PACK_SUFFIX, name);
  if ((!is_whole && !take_name(file, UNFINISHED, name)) || stat(cache_path(path, file, ""), &status))
    return NULL;
  Origin origin;
  bool is_known = is_whole && cache_read_origin(name, &origin);
  PublicAddress address = fetch_public(is_known ? origin.address : "");
  return json_pack("{ss sb sI ss? ss?}", "name", name, "complete", is_whole, "size",
                   is_whole ? (json_int_t)status.st_size : (json_int_t)status.st_blocks * 512, "sha256",
                   is_known ? origin.sha256 : NULL, "source", is_known ? address.text : NULL);
}

json_t *cache_list(void) {
  Path folder;
  struct dirent **files;
  int count = scandir(cache_path(folder, "", ""), &files, NULL, alphasort);
  if (count < 0 && errno != ENOENT) die(EXIT_FAILURE, "cannot open %s: %s", folder, strerror(errno));
  json_t *list = json_array();
  for (int i = 0; i < count; i++) {
    json_t *entry = describe(files[i]->d_name);
    if (entry) json_array_append_new(list, entry);
    free(files[i]);
  }
  if (count >= 0) free((void *)files);
  return list;
}

bool cache_find(const Origin *wanted, Name name) {
  json_t *list = cache_list(), *entry;
  size_t index, matches = 0;
  json_array_foreach (list, index, entry) {
    Origin origin;
    if (!cache_read_origin(manifest_text(entry, "name"), &origin) || !origin_has_address(&origin, wanted))
      continue;
    copy_member(name, sizeof(Name), entry, "name");
    matches++;
  }
  json_decref(list);
  return matches == 1;
}

bool cache_remove(const char *name) {
  static const char *const SUFFIXES[] = {PACK_SUFFIX, UNFINISHED, CACHED_MANIFEST, ORIGIN_SUFFIX,
                                         LOCK_SUFFIX};
  bool removed = false;
  for (size_t i = 0; manifest_is_name(name) && i < COUNT_OF(SUFFIXES); i++) {
    Path path;
    if (!unlink(cache_path(path, name, SUFFIXES[i])))
      removed = true;
    else if (errno != ENOENT)
      die(EXIT_FAILURE, "cannot remove %s: %s", path, strerror(errno));
  }
  return removed;
}
