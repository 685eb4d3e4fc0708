// A PEFT LoRA folder: its config, its base, and how strongly each update counts.
#pragma once

#include "compiler/document/document.h"
#include "compiler/weights/checkpoint.h"
#include "compiler/weights/lora.h"

typedef struct {
  Checkpoint files;
  Field config; // adapter_config.json
  Lora lora;
} Adapter;

// Checks the config and opens the weights, once `files` is open. Close the adapter even if this fails.
bool adapter_read(Adapter *adapter, Error *error);
void adapter_close(Adapter *adapter);

// The SOURCE that the config names as the base.
const char *adapter_base(const Adapter *adapter, Error *error);

// Changes the base's shape into the merged model's, with a note on each change.
bool adapter_reshape(Adapter *adapter, ModelConfig *model, Error *error);
