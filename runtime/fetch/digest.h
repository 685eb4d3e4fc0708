// The hashes by which servers and manifests name files.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FETCH_GIT_DIGITS = 40, FETCH_SHA256_DIGITS = 64 };

typedef char FetchHash[FETCH_SHA256_DIGITS + 1];

// Whether `text`, which may be NULL, is exactly so many lowercase hex digits.
bool fetch_is_hex(const char *text, unsigned digits);

// Hashes part of an open file: with SHA-256, or for FETCH_GIT_DIGITS as Git hashes a blob. False, with errno
// set, if it cannot be read.
bool fetch_digest(int descriptor, uint64_t offset, uint64_t size, unsigned digits, FetchHash hash);

// The SHA-256 of a whole file. False as above.
bool fetch_digest_file(const char *path, FetchHash hash);

// Whether a file can be read, and has this hash of either kind.
bool fetch_file_has_hash(const char *path, const char *hash);
