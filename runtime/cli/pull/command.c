#include "runtime/cli/json_output.h"
#include "runtime/cli/pull/pull.h"
#include "runtime/cli/pull/remote.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>

static json_t *list_catalog(const char *address, unsigned stall_seconds) {
  if (!is_address(address))
    die(EXIT_USAGE, "the catalog '%s' is not an http(s) URL or hf:ORG/NAME", fetch_public(address).text);
  Remote remote;
  ingot_error error;
  check(remote_open(&remote, address, FETCH_ATTEMPTS, stall_seconds, &error), &error);
  json_t *list = json_array(), *packs = remote_catalog(&remote), *entry;
  const char *name;
  json_object_foreach (packs, name, entry) {
    json_t *named = json_pack("{ss}", "name", name);
    json_object_update_missing(named, entry);
    json_array_append_new(list, named);
  }
  remote_close(&remote);
  return list;
}

// A stranger's text must not reach the terminal as control codes.
static void print_member(const json_t *entry, const char *key) {
  const char *text = manifest_text(entry, key);
  if (text) printf("  ");
  for (; text && *text; text++) putchar(isprint((unsigned char)*text) ? *text : '?');
}

static void print_list(json_t *list) {
  size_t index;
  json_t *entry;
  json_array_foreach (list, index, entry) {
    const json_t *size = json_object_get(entry, "size");
    printf("%-32s", manifest_text(entry, "name"));
    if (size) printf("%9.1f MiB", in_mib((uint64_t)json_integer_value(size)));
    print_member(entry, "source");
    print_member(entry, "quantization");
    print_member(entry, "license");
    puts(json_is_false(json_object_get(entry, "complete")) ? "  unfinished" : "");
  }
  json_decref(list);
}

static void clear_cache(void) {
  json_t *list = cache_list(), *entry;
  size_t index;
  json_array_foreach (list, index, entry) cache_remove(manifest_text(entry, "name"));
  json_decref(list);
}

static const char *read_pin(const char *text, FetchHash pin) {
  if (!text) return NULL;
  for (size_t i = 0; i < FETCH_SHA256_DIGITS && text[i]; i++) pin[i] = (char)tolower((unsigned char)text[i]);
  if (strlen(text) != FETCH_SHA256_DIGITS || !fetch_is_hex(pin, FETCH_SHA256_DIGITS))
    die(EXIT_USAGE, "--sha256 takes 64 hex digits, not '%s'", text);
  return pin;
}

int command_pull(int argc, char **argv) {
  PullRequest request = {0};
  const char *unwanted = NULL;
  bool lists = false, clears = false, json = false;
  Count timeout = {0};
  const Option options[] = {
      {"catalog", OPTION_TEXT, &request.catalog, "ADDRESS",
       "where to look up a name; by default INGOT_CATALOG"},
      {"sha256", OPTION_TEXT, &request.sha256, "HASH", "accept only the pack with this hash"},
      {"name", OPTION_TEXT, &request.name, "NAME",
       "keep it under this name, replacing any pack of that name"},
      {"offline", OPTION_FLAG, &request.offline, NULL, "use only the cache"},
      {"timeout", OPTION_COUNT, &timeout, "S", "retry after this many seconds of silence; by default 30"},
      {"list", OPTION_FLAG, &lists, NULL, "list the pulled packs or, with --catalog, the catalog's"},
      {"json", OPTION_FLAG, &json, NULL, "with --list, print a JSON array"},
      {"remove", OPTION_TEXT, &unwanted, "NAME", "delete a pulled pack"},
      {"clear", OPTION_FLAG, &clears, NULL, "delete every pulled pack"},
      {NULL},
  };
  request.source = parse_with_optional_operand(argc, argv, options);
  if (!!request.source + lists + !!unwanted + clears != 1)
    usage_error("give one of a pack to pull, --list, --remove and --clear");
  if (!request.source && (request.sha256 || request.name || request.offline))
    die(EXIT_USAGE, "--sha256, --name and --offline go with a pack to pull");
  if (json && !lists) die(EXIT_USAGE, "--json goes with --list");
  if (request.catalog && (unwanted || clears)) die(EXIT_USAGE, "--catalog goes with a name or --list");
  if (timeout.is_set && (timeout.value < 1 || timeout.value > 3600))
    die(EXIT_USAGE, "--timeout must be from 1 to 3600");
  FetchHash pin = "";
  request.sha256 = read_pin(request.sha256, pin);
  request.stall_seconds = (unsigned)timeout.value;

  (void)signal(SIGXFSZ, SIG_IGN); // a size limit then fails like a full disk
  if (request.source) pull(&request);
  if (lists)
    (json ? print_json : print_list)(request.catalog ? list_catalog(request.catalog, request.stall_seconds)
                                                     : cache_list());
  if (unwanted && !cache_remove(unwanted)) die(EXIT_FAILURE, "no pulled pack is named %s", unwanted);
  if (clears) clear_cache();
  return EXIT_SUCCESS;
}
