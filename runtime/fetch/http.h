// HTTP for downloads: redirects, retries, resumption and hash checks, on libcurl.
#pragma once

#include "address.h"

#include <stdbool.h>

#define FETCH_UNKNOWN_SIZE UINT64_MAX
#define FETCH_PARTIAL_SUFFIX ".partial"

enum { FETCH_ATTEMPTS = 5, FETCH_STALL_SECONDS = 30 };

typedef struct {
  // A bearer token, or NULL. It goes only to the scheme, host and port of `token_origin`.
  const char *token, *token_origin;
  unsigned attempts;      // failures in a row, with no byte gained, before giving up
  unsigned stall_seconds; // of silence before an attempt fails
  // Or NULL. `total` may be unknown. Calls come from one thread at a time.
  void (*progress)(void *user, uint64_t done, uint64_t total);
  void (*notice)(void *user, const char *message); // or NULL
  void *user;
  void *curl; // keeps connections open between requests
} FetchClient;

// The client honours libcurl's proxy variables, and the first that is set of REQUESTS_CA_BUNDLE,
// CURL_CA_BUNDLE and SSL_CERT_FILE, with SSL_CERT_DIR. Fill in the other fields before or after opening it.
ingot_status fetch_open(FetchClient *client, ingot_error *error);
void fetch_close(FetchClient *client);

void fetch_notice(const FetchClient *client, const char *format, ...) __attribute__((format(printf, 2, 3)));

// What a server says about a file. Text that it did not send is empty.
typedef struct {
  long status;
  uint64_t size;
  char etag[128];      // unquoted
  char commit[64];     // Hugging Face's X-Repo-Commit
  char error_code[64]; // and its X-Error-Code
} FetchInfo;

// Succeeds for any answer that trying again would not change, a 404 included.
ingot_status fetch_head(FetchClient *client, const char *url, FetchInfo *info, ingot_error *error);

// A part of a file that can be fetched and checked by itself.
typedef struct {
  uint64_t offset, size;
  const char *hash;  // SHA-256, or NULL
  const char *shard; // a file beside the whole one, that holds this piece; or NULL
  bool is_range;     // of the shard or of the whole file, rather than all of the shard
  uint64_t start;    // of the piece in that file
} FetchPiece;

// `hash` is empty, 64 hex digits of SHA-256, or 40 of a Git blob's SHA-1.
typedef struct {
  const char *url, *path, *hash;
  uint64_t size;
  const FetchPiece *pieces; // which make up the file; or NULL
  size_t piece_count;
  ingot_status (*accept)(const char *path, ingot_error *error); // a last check of the download; or NULL
  // The pieces of the file that is now at `path`, or NULL. Those that are still wanted are copied from it,
  // and checked like any other. The download reorders the array.
  FetchPiece *old_pieces;
  size_t old_piece_count;
} FetchFile;

// The file appears at its path only when it is whole and checked. With a hash to check the result, a large
// file comes over several connections, and a later call resumes an interrupted one. Several processes may ask
// for the same file at once.
ingot_status fetch_download(FetchClient *client, const FetchFile *file, ingot_error *error);

// Room for a small file, and the answer's status.
typedef struct {
  char *bytes;
  size_t limit, size;
  long status;
} FetchText;

// Succeeds as fetch_head does.
ingot_status fetch_text(FetchClient *client, const char *url, FetchText *text, ingot_error *error);
