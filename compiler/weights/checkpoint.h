// The files of a model, wherever they are: a folder, one file in a folder, or hf:ORG/NAME[/PATH][@REVISION].
#pragma once

#include "compiler/base/job.h"
#include "compiler/weights/source.h"
#include "models/model_config.h"
#include "runtime/fetch/hub.h"

#define ADAPTER_CONFIG "adapter_config.json"
#define ADAPTER_WEIGHTS "adapter_model.safetensors"

typedef LIST(const char *) Names;

typedef struct {
  Job *job;
  const char *name;       // as the user wrote it
  const char *folder;     // in a repository, "." is its top
  const char *file;       // the file that was named, or NULL
  FetchHub *hub;          // NULL for a folder
  const char *repository; // as hf:ORG/NAME@REVISION
  const char *fetching;   // the label of the download in progress

  // What checkpoint_identify found. With none of these, it is safetensors or nothing that can be read.
  const struct Gguf *gguf; // its metadata then stands for all other files
  const char *mlc_index;
  bool is_adapter;
} Checkpoint;

bool checkpoint_is_remote(const char *name);

// The checkpoint must not move while it is open. Closing a zeroed one does nothing.
bool checkpoint_open(Job *job, const char *name, Checkpoint *checkpoint, Error *error);
void checkpoint_close(Checkpoint *checkpoint);

// Gives a file's local path, after downloading it if need be, or NULL if there is no such file.
bool checkpoint_file(Checkpoint *checkpoint, const char *name, const char **path, Error *error);

// The same for a file of weights, which must be there. `lister` is the index that names it, or NULL.
const char *checkpoint_listed_file(Checkpoint *checkpoint, const char *lister, const char *name,
                                   Error *error);

// Reads a JSON file, or gives NULL if there is no such file.
bool checkpoint_json(Checkpoint *checkpoint, const char *name, json_t **json, Error *error);

// Says whether the file is there. Nothing is downloaded. A server that does not answer is an error.
bool checkpoint_has(Checkpoint *checkpoint, const char *name, bool *is_there, Error *error);

// The same, with the file's hash if a server gives one.
bool checkpoint_probe(Checkpoint *checkpoint, const char *name, bool *is_there, FetchHash hash, Error *error);

// The files in the folder, or in a repository also those below it. A plain file server lists none.
bool checkpoint_list(Checkpoint *checkpoint, Names *names, Error *error);

// What to add to "not found": " in the cache", or nothing.
const char *checkpoint_remark(const Checkpoint *checkpoint);
