#pragma once

#include "compiler/backend/variant.h"

void add_peak_programs(Variant *variant);
