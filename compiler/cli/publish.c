#include "compiler/cli/cli.h"

#include "compiler/base/path.h"
#include "compiler/release/publish.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

// Gives the packs, in the job's memory.
static Names parse(Job *job, int argc, char **argv, const char **folder, bool *as_shards) {
  const Option options[] = {
      {"output", OPTION_TEXT, folder, "FOLDER", "created if need be; other packs in it stay", 'o'},
      {"shards", OPTION_FLAG, as_shards, NULL, "write each pack as files of at most 16 MiB"},
      {NULL},
  };
  Texts operands = parse_with_operands(argc, argv, options);
  Names packs = {0};
  for (size_t i = 0; i < operands.count; i++) {
    for (size_t j = 0; j < i; j++)
      if (!strcasecmp(path_name(operands.items[i]), path_name(operands.items[j])))
        usage_error("%s and %s would have the same name", operands.items[j], operands.items[i]);
    PUSH(&job->arena, packs, operands.items[i]);
  }
  free((void *)operands.items);
  if (!**folder) usage_error("name the folder to write with -o");
  return packs;
}

static int run(int argc, char **argv) {
  Job *job = command_job();
  const char *folder = "";
  bool as_shards = false;
  Names packs = parse(job, argc, argv, &folder, &as_shards);

  Error error;
  for (size_t i = 0; i < packs.count; i++)
    if (!publish_check(job, packs.items[i], &error)) return report_failure(&error);
  for (size_t i = 0; i < packs.count; i++)
    if (!publish_pack(job, packs.items[i], folder, as_shards, &error)) return report_failure(&error);
  size_t count;
  if (!publish_catalog(job, folder, &count, &error)) return report_failure(&error);
  fprintf(stderr, "wrote %s, with a catalog of %zu pack%s\n", folder, count, count == 1 ? "" : "s");
  return EXIT_SUCCESS;
}

const Command PUBLISH_COMMAND = {
    .name = "publish",
    .summary = "Lays out packs and a catalog for any static host.",
    .usage = "[PACK]... -o FOLDER [--shards]",
    .details = "Copies each pack and its manifest into FOLDER, and then lists every manifest there in\n"
               "catalog.json. Upload the folder, and `ingot pull` can fetch from it. A pack that failed\n"
               "`ingotc verify` or `ingotc eval` is refused.",
    .run = run,
};
