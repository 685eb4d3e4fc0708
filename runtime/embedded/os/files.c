// Opens packs that lie in files.
#include "runtime/embedded/os/os.h"

ingot_status ingot_pack_open(const char *path, const ingot_pack_options *options, ingot_pack **pack,
                             ingot_error *error) {
  if (!path || !pack) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  *pack = NULL;
  PackSource source;
  TRY(ingot_open_path(path, &source, error));
  ingot_status status = ingot_pack_open_source(source, options, pack, error);
  if (status != INGOT_OK && error) ingot_fail(error, status, "%s: %s", path, error->message);
  return status;
}

ingot_status ingot_pack_open_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                        const ingot_pack_options *options, ingot_pack **pack,
                                        ingot_error *error) {
  if (!pack) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  *pack = NULL;
  PackSource source;
  TRY(ingot_open_descriptor(descriptor, &source, error));
  if (!range_fits(offset, size, source.size)) {
    source.close(source.user);
    return ingot_fail(error, INGOT_ERROR_IO, "%llu bytes at offset %llu do not fit in a file of %llu",
                      (unsigned long long)size, (unsigned long long)offset, (unsigned long long)source.size);
  }
  source.start = offset;
  source.size = size ? size : source.size - offset;
  return ingot_pack_open_source(source, options, pack, error);
}
