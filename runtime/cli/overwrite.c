#include "runtime/cli/overwrite.h"

#include "runtime/cli/cli.h"
#include "runtime/cli/packs.h"
#include "runtime/common/stamp.h"
#include "runtime/fetch/manifest.h"

const char *overwritten_input(const char *path, const char *pack, const char *other) {
  FileStamp stamp;
  if (!stamp_file(path, &stamp)) return NULL; // such as a terminal, or /dev/null
  pack = find_pack(pack);
  char manifest[FETCH_PATH_SIZE];
  (void)snprintf(manifest, sizeof manifest, "%s" MANIFEST_SUFFIX, pack);
  if (is_same_file(path, pack)) return "it is the pack in use";
  if (is_same_file(path, manifest)) return "it is the pack's manifest";
  if (is_same_file(path, "/dev/stdin")) return "it is the file on standard input";
  return other && is_same_file(path, other) ? "it is one of the command's inputs" : NULL;
}

void refuse_to_overwrite(const char *path, const char *pack, const char *other) {
  const char *input = path ? overwritten_input(path, pack, other) : NULL;
  if (input) die(EXIT_FAILURE, "cannot write %s: %s", path, input);
}
