#include "compiler/cli/cli.h"

#include "compiler/base/path.h"
#include "compiler/release/publish.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { OPTION_SHARDS = OPTION_OWN };

static int parse(Job *job, int argc, char **argv, const char **folder, bool *as_shards) {
  static const struct option OPTIONS[] = {
      {"output", required_argument, NULL, 'o'}, {"shards", no_argument, NULL, OPTION_SHARDS}, {0}};
  for (int option; (option = next_whole_option(argc, argv, ":o:", OPTIONS)) != -1;) {
    switch (option) {
    case 'o': *folder = optarg; break;
    case OPTION_SHARDS: *as_shards = true; break;
    default: return take_recipe_option(&PUBLISH_COMMAND, job, option, argv, &(RecipeRequest){0});
    }
  }
  for (int i = optind; i < argc; i++)
    for (int j = optind; j < i; j++)
      if (!strcasecmp(path_name(argv[i]), path_name(argv[j])))
        return usage_error(&PUBLISH_COMMAND, "%s and %s would have the same name", argv[j], argv[i]);
  return **folder ? 0 : usage_error(&PUBLISH_COMMAND, "name the folder to write with -o");
}

static int run(Job *job, int argc, char **argv) {
  const char *folder = "";
  bool as_shards = false;
  int status = parse(job, argc, argv, &folder, &as_shards);
  if (status) return status;

  Error error;
  for (int i = optind; i < argc; i++)
    if (!publish_check(job, argv[i], &error)) return report_failure(&error);
  for (int i = optind; i < argc; i++)
    if (!publish_pack(job, argv[i], folder, as_shards, &error)) return report_failure(&error);
  size_t count;
  if (!publish_catalog(job, folder, &count, &error)) return report_failure(&error);
  fprintf(stderr, "wrote %s, with a catalog of %zu pack%s\n", folder, count, count == 1 ? "" : "s");
  return EXIT_SUCCESS;
}

const Command PUBLISH_COMMAND = {
    .name = "publish",
    .summary = "Lays out packs and a catalog for any static host.",
    .usage = "[PACK]... -o FOLDER [--shards]",
    .options = "Copies each pack and its manifest into FOLDER, and then lists every manifest there in\n"
               "catalog.json. Upload the folder, and `ingot pull` can fetch from it. A pack that failed\n"
               "`ingotc verify` or `ingotc eval` is refused.\n\n"
               "  -o, --output FOLDER   created if need be; other packs in it stay\n"
               "      --shards          write each pack as files of at most 16 MiB\n",
    .run = run,
};
