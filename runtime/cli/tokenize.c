#include "runtime/cli/cli.h"
#include "runtime/cli/input.h"
#include "runtime/cli/packs.h"

int command_tokenize(int argc, char **argv) {
  ingot_pack *pack = open_pack(parse_with_operand(argc, argv, "a pack", (Option[]){{NULL}}), false);
  size_t size;
  char *text = read_input_verbatim(&size);
  uint32_t *tokens;
  size_t count;
  ingot_error error;
  check(ingot_tokenize(pack, text, size, NULL, 0, &tokens, &count, &error), &error);
  putchar('[');
  for (size_t i = 0; i < count; i++) printf("%s%u", i ? ", " : "", tokens[i]);
  puts("]");
  ingot_tokens_free(pack, tokens);
  free(text);
  ingot_pack_close(pack);
  return EXIT_SUCCESS;
}
