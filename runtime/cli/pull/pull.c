#include "runtime/cli/pull/pull.h"

#include "runtime/cli/pull/remote.h"
#include "runtime/common/lock.h"
#include "runtime/common/progress.h"
#include "runtime/embedded/core/base.h"

#include <errno.h>
#include <string.h>

typedef struct {
  const PullRequest *request;
  Origin origin;
  Name name;     // in the cache; empty until a catalog has given it
  PathLock lock; // of that name
} Pull;

static void set_name(Name name, const char *text) {
  if (!manifest_is_name(text))
    die(EXIT_USAGE, "'%s' cannot name a pack: use letters, digits and -_. (--name gives another name)", text);
  memcpy(name, text, strlen(text) + 1);
}

static void plan_name(Pull *self) {
  const PullRequest *request = self->request;
  if (!manifest_is_name(request->source))
    die(EXIT_USAGE, "'%s' is not a name, an http(s) URL or hf:ORG/NAME", fetch_public(request->source).text);
  const char *catalog = request->catalog ? request->catalog : getenv("INGOT_CATALOG");
  if (!request->catalog && cache_read_origin(request->source, &self->origin)) {
    Origin offered; // it may have the credentials, which the cache does not keep
    origin_set_address(&offered, catalog ? catalog : "");
    if (origin_has_address(&self->origin, &offered)) origin_set_address(&self->origin, offered.address);
    return;
  }
  if (!catalog || !catalog[0])
    die(EXIT_FAILURE, "%s has not been pulled; say where to find it with --catalog or INGOT_CATALOG",
        fetch_public(request->source).text);
  if (!is_address(catalog))
    die(EXIT_USAGE, "the catalog '%s' is not an http(s) URL or hf:ORG/NAME", fetch_public(catalog).text);
  origin_set_address(&self->origin, catalog);
  set_name(self->origin.entry, request->source);
}

static void plan(Pull *self) {
  const PullRequest *request = self->request;
  Path name;
  if (!is_address(request->source)) {
    plan_name(self);
    set_name(self->name, request->name ? request->name : request->source);
    return;
  }
  if (request->catalog) die(EXIT_USAGE, "--catalog goes with a name, not an address");
  origin_set_address(&self->origin, request->source);
  if (request->name || name_in_address(request->source, name))
    set_name(self->name, request->name ? request->name : name);
}

static bool is_same_source(const Origin *cached, const Origin *wanted) {
  return origin_has_address(cached, wanted) && (!wanted->entry[0] || !strcmp(cached->entry, wanted->entry));
}

// Finds a copy that could stand in for the server's, and the hash that it must have.
static bool find_cached(const Pull *self, Name name, FetchHash sha256) {
  Origin cached;
  memcpy(name, self->name, sizeof(Name));
  if ((!name[0] && !cache_find(&self->origin, name)) || !cache_read_origin(name, &cached)) return false;
  memcpy(sha256, cached.sha256, sizeof(FetchHash));
  return self->request->sha256 ? !strcmp(sha256, self->request->sha256)
                               : is_same_source(&cached, &self->origin);
}

static bool use_cached(const char *name, const char *sha256) {
  Path path;
  if (!fetch_file_has_hash(cache_path(path, name, PACK_SUFFIX), sha256)) return false;
  puts(path);
  return true;
}

static void show_progress(void *label, uint64_t done, uint64_t total) {
  if (total && total != FETCH_UNKNOWN_SIZE) progress_show(label, in_mib(done), in_mib(total), "MiB", 25);
}

static ingot_status open_as_pack(const char *path, ingot_error *error) {
  ingot_pack *pack = NULL;
  ingot_status status = ingot_pack_open(path, NULL, &pack, error);
  ingot_pack_close(pack);
  return status;
}

// Gives the origin to record. The name stays with its first source even if another has the same pack, or else
// that one's next release would replace it.
static Origin claim_name(const Pull *self, const char *sha256) {
  Origin cached;
  const char *path = find_pulled_pack(self->name);
  if (self->request->name || !path) return self->origin;
  bool is_known = cache_read_origin(self->name, &cached);
  if (is_known && is_same_source(&cached, &self->origin)) return self->origin;
  if (is_known && !strcmp(cached.sha256, sha256)) return cached;
  if (!is_known && fetch_file_has_hash(path, sha256)) return self->origin;
  PublicAddress address = fetch_public(is_known ? cached.address : "elsewhere");
  unlock_path(&self->lock);
  die(EXIT_FAILURE,
      "%s is already the name of a pack from %s%s; choose another with --name, or replace it with --name %s",
      self->name, address.text, is_known && cached.query_hash[0] ? "?..." : "", self->name);
}

static void download(Pull *self, Remote *remote) {
  const ManifestPack *pack = &remote->pack;
  const char *pinned = self->request->sha256, *sha256 = pinned ? pinned : pack->sha256 ? pack->sha256 : "";
  if (pack->sha256 && strcmp(pack->sha256, sha256) != 0)
    die(EXIT_FAILURE, "the SHA-256 of %s is %s, not the pinned %s", fetch_public(remote->url).text,
        pack->sha256, sha256);
  Path path, label;
  cache_create();
  lock_path(&self->lock, cache_path(path, self->name, ""));
  Origin origin = claim_name(self, sha256);

  FetchClient *client = &remote->hub.client;
  client->attempts = FETCH_ATTEMPTS;
  client->progress = show_progress;
  client->user = format_path(label, "pulling %s", self->name);
  FetchFile file = {
      remote->url,       cache_path(path, self->name, PACK_SUFFIX), sha256, pack->size, pack->pieces,
      pack->piece_count, .accept = sha256[0] ? NULL : open_as_pack};
  ingot_error error;
  ingot_status status = fetch_download(client, &file, &error);
  progress_end();
  if (status) unlock_path(&self->lock);
  check(status, &error);

  (void)snprintf(origin.sha256, sizeof(FetchHash), "%s", sha256);
  if (!sha256[0] && !fetch_digest_file(path, origin.sha256))
    die(EXIT_FAILURE, "cannot read %s: %s", path, strerror(errno));
  if (!sha256[0])
    (void)fprintf(stderr, "ingot: there is no manifest to check it against; its SHA-256 is %s\n",
                  origin.sha256);
  cache_record(self->name, &origin, remote->document ? remote->text.bytes : NULL, remote->text.size);
  unlock_path(&self->lock);
  (void)fprintf(stderr, "ingot: ready for `ingot chat %s`\n", self->name);
  puts(path);
}

static ingot_status open_origin(const Pull *self, Remote *remote, unsigned attempts, ingot_error *error) {
  const Origin *origin = &self->origin;
  if (!origin->is_partial)
    return remote_open(remote, origin->address, attempts, self->request->stall_seconds, error);
  return ingot_fail(error, INGOT_ERROR_IO,
                    "the query or password of %s is not kept; to update %s, give its whole address again",
                    origin->address, self->request->source);
}

void pull(const PullRequest *request) {
  Pull self = {request};
  plan(&self);
  Name name;
  FetchHash sha256;
  bool is_cached = find_cached(&self, name, sha256);
  if (is_cached && (request->offline || request->sha256) && use_cached(name, sha256)) return;
  if (request->offline)
    die(EXIT_FAILURE, "%s is %s the cache, and --offline is set", fetch_public(request->source).text,
        is_cached ? "damaged in" : "not in");

  Remote remote = {0};
  ingot_error error;
  ingot_status status = open_origin(&self, &remote, is_cached ? 2 : FETCH_ATTEMPTS, &error);
  if (!status) status = remote_find_pack(&remote, self.origin.entry, &error);
  if (status == INGOT_ERROR_IO && is_cached && use_cached(name, sha256)) {
    (void)fprintf(stderr, "ingot: using the cached copy: %s\n", error.message);
  } else {
    check(status, &error);
    if (!self.name[0] && !self.origin.entry[0]) die(EXIT_USAGE, "give the pack a name with --name");
    if (!self.name[0]) set_name(self.name, self.origin.entry);
    download(&self, &remote);
  }
  remote_close(&remote);
}
