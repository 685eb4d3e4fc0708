// The folder of pulled packs. For each it holds NAME.ingot, its manifest if it came with one, and
// NAME.origin, which says where it came from.
#pragma once

#include "runtime/cli/cli.h"
#include "runtime/fetch/manifest.h"

#define CACHED_MANIFEST PACK_SUFFIX MANIFEST_SUFFIX

typedef char Path[FETCH_PATH_SIZE];
typedef char Name[MANIFEST_MAX_NAME + 1];

// Dies if the text is too long.
char *format_path(Path path, const char *format, ...) __attribute__((format(printf, 2, 3)));

typedef struct {
  Path address; // only its public part is stored
  Name entry;   // in the catalog at that address; empty if there is none
  FetchHash sha256;
  FetchHash query_hash; // which tells apart addresses that have the same public part
  bool is_partial;      // `address` lacks a query or password that it had
} Origin;

void origin_set_address(Origin *origin, const char *address);

// Whether the addresses are the same, but for their credentials.
bool origin_has_address(const Origin *origin, const Origin *other);

char *cache_path(Path path, const char *name, const char *suffix);
void cache_create(void);

// The path of the pulled pack of that name, until the next call; or NULL.
const char *find_pulled_pack(const char *name);

// False unless the cache has that pack, and knows where it came from.
bool cache_read_origin(const char *name, Origin *origin);

// Finds the only pack that came from the address.
bool cache_find(const Origin *wanted, Name name);

// NULL unless the cache has a sound manifest of that name. Release it, and free the pack's pieces.
json_t *cache_read_manifest(const char *name, ManifestPack *pack);

// A NULL `manifest` removes the old one.
void cache_write_manifest(const char *name, const char *manifest, size_t size);
void cache_write_origin(const char *name, const Origin *origin);

// An object for each pack, whole or not, in the order of their names.
json_t *cache_list(void);

// False if there was nothing of that name.
bool cache_remove(const char *name);
