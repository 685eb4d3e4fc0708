// The variables and the token file, as Hugging Face's own client reads them.
#pragma once

#include "hub.h"

// Fills in the hub's folder, endpoint, token, client and `offline`, given its repository.
ingot_status hub_read_environment(FetchHub *hub, ingot_error *error);
