// What a pack says of how its weights were rounded: enough to simulate them again from the source alone.
#pragma once

#include "compiler/recipe/recipe.h"

typedef struct {
  const char *formats; // such as "q4+q8"
  const char *rules;   // the recipe's `quantization` and rules as JSON; NULL unless rules mixed the formats
  Bytes importance;    // the whole file, or empty
} QuantizationRecord;

bool quantization_record_make(const Recipe *recipe, const char *formats, QuantizationRecord *record,
                              Error *error);

// `pack` was opened from `path`.
struct ingot_pack;
bool quantization_record_read(Job *job, const struct ingot_pack *pack, const char *path,
                              QuantizationRecord *record, Error *error);

// Equal for records that round alike. It includes the compiler's build, whose encoders do the rounding.
uint64_t quantization_record_hash(const QuantizationRecord *record);

// Opens the source's weights as the record rounds them. The recipe and its `options` supply what the record
// leaves open. `*simulation` is NULL if the formats then come out otherwise than the record's.
bool quantization_record_simulate(const QuantizationRecord *record, const Recipe *recipe,
                                  BackendOptions options, const TensorSource *source,
                                  TensorSource **simulation, Error *error);
