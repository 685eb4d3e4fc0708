// Describes devices, for `ingot devices` and `ingot doctor`.
#pragma once

#include "ingot.h"

#include <jansson.h>

// Adds a device to a JSON array, as a visitor of ingot_list_devices; and prints one of that array.
void append_device(void *list, const ingot_device_info *device);
void print_device(const json_t *device);
