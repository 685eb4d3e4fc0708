// A PEFT LoRA adapter, merged onto its base in f32 as the rows are read.
#pragma once

#include "compiler/weights/source.h"
#include "models/models.h"

// What the adapter holds for one tensor of the base.
typedef struct {
  const char *name;          // the tensor's
  const SourceTensor *copy;  // of the base's, as it was in training, which may have resized it; or NULL
  const SourceTensor *own;   // trained whole, to be used instead; or NULL
  const SourceTensor *a, *b; // the update is scale * B A; or both NULL
  bool transposed;           // an embedding's update is (B A) transposed
  uint32_t rank;
  float scale; // for the caller to set
} LoraChange;

typedef struct {
  const char *path;
  TensorSource *tensors;
  LIST(LoraChange) changes;
  bool tied_updates; // the embedding's update is the head's too; for the caller to set
  bool tied_base;
} Lora;

// Reads the header of adapter_model.safetensors. Closing a zeroed adapter does nothing.
bool lora_open(Arena *arena, const char *path, Lora *lora, Error *error);
void lora_close(Lora *lora);

// Takes a wrapper's prefixes off the changes' names, and drops the changes to its other towers.
bool lora_unwrap(Arena *arena, Lora *lora, const Architecture *architecture, Error *error);

// Gives the model the adapter's vocabulary size, and unties a head that no longer equals the embedding.
bool lora_reshape(Lora *lora, ModelConfig *model, Error *error);

// Takes over `base`, even if it fails. Close the result before the adapter.
TensorSource *lora_merge(Arena *arena, const Lora *lora, TensorSource *base, const ModelConfig *model,
                         Error *error);

// NULL if the adapter leaves that tensor alone.
const LoraChange *lora_find(const Lora *lora, const char *name);

// The matrix that the change starts from, if the adapter holds it. Tied matrices share their copy.
const SourceTensor *lora_start(const Lora *lora, const char *name);
