#include "runtime/cli/cli.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const struct Command {
  const char *name;
  int (*run)(int argc, char **argv);
  const char *summary;
} COMMANDS[] = {
    {"run", command_run, "Stream one reply to a prompt"},
    {"chat", command_chat, "Hold a conversation, a message on each line"},
    {"serve", command_serve, "Answer OpenAI API requests over HTTP"},
    {"decide", command_decide, "Answer a question about some evidence, with probabilities"},
    {"render", command_render, "Turn an OpenAI chat request on standard input into the prompt's text"},
    {"score", command_score, "Save the logits that follow each of some tokens"},
    {"tokenize", command_tokenize, "Turn standard input into a JSON array of token ids"},
    {"bench", command_bench, "Measure the pack's speed on this device"},
    {"inspect", command_inspect, "Describe a pack, its variants and the memory they need"},
    {"devices", command_devices, "List the devices, best first"},
    {"pull", command_pull, "Download a pack and print its path; other commands then take its name"},
    {"doctor", command_doctor, "Test each of a pack's variants on this machine, and report"},
    {NULL},
};

static const struct Command *find_command(const char *name) {
  const struct Command *command = COMMANDS;
  while (command->name && strcmp(command->name, name) != 0) command++;
  return command;
}

const char *command_summary(const char *name) { return find_command(name)->summary; }

static void print_usage(FILE *file) {
  (void)fputs("usage: ingot COMMAND [PACK] [options]\n\n", file);
  for (const struct Command *command = COMMANDS; command->name; command++)
    (void)fprintf(file, "  %-10s%s\n", command->name, command->summary);
  (void)fputs("\n`ingot COMMAND --help` lists a command's options. `ingotc` makes packs.\n", file);
}

int main(int argc, char **argv) {
  // With standard input closed, the pack would be opened in its place.
  if (fcntl(STDIN_FILENO, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  if (argc < 2) {
    print_usage(stderr);
    return EXIT_USAGE;
  }
  const char *name = argv[1];
  int status = EXIT_SUCCESS;
  if (strcmp(name, "help") == 0 && argc > 2 && find_command(argv[2])->name)
    status = find_command(argv[2])->run(2, (char *[]){argv[2], "--help", NULL});
  else if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
    print_usage(stdout);
  else if (strcmp(name, "--version") == 0)
    printf("ingot %s\n", ingot_version());
  else if (find_command(name)->name)
    status = find_command(name)->run(argc - 1, argv + 1);
  else
    die(EXIT_USAGE, "unknown command '%s'; see `ingot --help`", name);
  flush_output();
  return status;
}
