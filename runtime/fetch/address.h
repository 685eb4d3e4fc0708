// Addresses, whose password or query may be what grants access.
#pragma once

#include "digest.h"
#include "ingot.h"

enum { FETCH_PATH_SIZE = 4096 };

typedef struct {
  char text[FETCH_PATH_SIZE];
} PublicAddress;

// The address without its user, password, query and fragment. No other form is ever printed or stored.
PublicAddress fetch_public(const char *address);

// A hash of the query's parameters, but for those that are named like credentials, which change while the
// file stays the same. Empty if there are no others.
void fetch_query_hash(const char *address, FetchHash hash);

// The address of `name` in the folder of `url`. It keeps the query.
ingot_status fetch_sibling_url(const char *url, const char *name, char sibling[FETCH_PATH_SIZE],
                               ingot_error *error);
