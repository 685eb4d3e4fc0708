#include "address.h"

#include "runtime/embedded/core/base.h"

#include <ctype.h>
#include <fnmatch.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>

PublicAddress fetch_public(const char *address) {
  const char *scheme_end = strstr(address, "://"), *end = address + strcspn(address, "?#");
  const char *authority = scheme_end && scheme_end < end ? scheme_end + strlen("://") : end,
             *host = authority;
  for (const char *at = authority; at < end && *at != '/'; at++)
    if (*at == '@') host = at + 1;
  PublicAddress shown;
  snprintf(shown.text, sizeof shown.text, "%.*s%.*s", (int)(authority - address), address, (int)(end - host),
           host);
  return shown;
}

// The last three are for the signed addresses of S3, Google Cloud Storage and Azure.
static bool is_credential(const char *parameter) {
  static const char *const NAMES[] = {"*token*", "*key",          "key-pair-id", "*secret*", "*password*",
                                      "auth",    "authorization", "jwt",         "sig",      "*signature*",
                                      "expires", "policy",        "x-amz-*",     "x-goog-*", "s[eiprtv]"};
  char name[64] = "";
  for (size_t i = 0; i + 1 < sizeof name && !strchr("=&#", parameter[i]); i++)
    name[i] = (char)tolower((unsigned char)parameter[i]);
  for (size_t i = 0; i < COUNT_OF(NAMES); i++)
    if (!fnmatch(NAMES[i], name, 0)) return true;
  return false;
}

void fetch_query_hash(const char *address, FetchHash hash) {
  struct sha256_ctx context;
  sha256_init(&context);
  bool has_any = false;
  const char *at = address + strcspn(address, "?#");
  while (*at == '?' || *at == '&') {
    size_t size = strcspn(++at, "&#");
    if (size && !is_credential(at)) {
      sha256_update(&context, size, (const uint8_t *)at);
      sha256_update(&context, 1, (const uint8_t *)"&");
      has_any = true;
    }
    at += size;
  }
  uint8_t digest[SHA256_DIGEST_SIZE];
  sha256_digest(&context, sizeof digest, digest);
  memset(hash, 0, sizeof(FetchHash));
  if (has_any) base16_encode_update(hash, sizeof digest, digest);
}

ingot_status fetch_sibling_url(const char *url, const char *name, char sibling[FETCH_PATH_SIZE],
                               ingot_error *error) {
  const char *query = url + strcspn(url, "?#"), *file = query;
  while (file > url && file[-1] != '/') file--;
  if (snprintf(sibling, FETCH_PATH_SIZE, "%.*s%s%s", (int)(file - url), url, name, query) < FETCH_PATH_SIZE)
    return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the address of %s is too long", name);
}
