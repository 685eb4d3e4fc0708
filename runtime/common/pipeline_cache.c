#include "runtime/common/pipeline_cache.h"

#include "runtime/common/folders.h"
#include "runtime/common/staged.h"
#include "runtime/common/stamp.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// A pack that is compiled again keeps the name, so that old files do not pile up.
static void name_file(char path[PATH_MAX], const ingot_pack_info *pack, const ingot_model_options *options) {
  char key[1024];
  (void)snprintf(key, sizeof key, "%s\n%s\n%s\n%s", pack->name, pack->quantization,
                 options->device ? options->device : "", options->variant ? options->variant : "");
  char name[17];
  (void)snprintf(name, sizeof name, "%016llx", (unsigned long long)XXH64(key, strlen(key), 0));
  cache_path_in(path, "pipelines", name, "");
  if (!getenv("INGOT_CACHE") && path[0] != '/') path[0] = 0; // with no home, the current folder is left alone
}

void pipeline_file_read(PipelineFile *file, const ingot_pack_info *pack, ingot_model_options *options) {
  enum { SIZE_LIMIT = 1 << 28 };
  *file = (PipelineFile){0};
  name_file(file->path, pack, options);
  FileStamp stamp;
  FILE *stream = stamp_file(file->path, &stamp) && stamp.size < SIZE_LIMIT ? fopen(file->path, "rb") : NULL;
  if (!stream) return;
  file->data = malloc(stamp.size + 1);
  if (file->data) options->pipeline_cache_size = fread(file->data, 1, stamp.size, stream);
  (void)fclose(stream);
  options->pipeline_cache = file->data;
}

void pipeline_file_write(void *file, const void *data, size_t size) {
  char *path = ((PipelineFile *)file)->path;
  if (!path[0]) return;
  make_parents(path);
  replace_file(path, data, size, FILE_PRIVATE);
}
