#include "runtime/cli/render.h"

#include "runtime/cli/cli.h"
#include "runtime/cli/input.h"
#include "runtime/cli/json_output.h"
#include "runtime/cli/packs.h"
#include "runtime/embedded/core/base.h"

void require_template(const ingot_pack *pack) {
  ingot_error error;
  if (check_generates(ingot_pack_describe(pack), &error))
    die(EXIT_FAILURE, "%s; see `ingot embed`", error.message);
  if (!ingot_pack_describe(pack)->has_template)
    die(EXIT_FAILURE,
        "the pack has no chat template; use `ingot run --raw`, or give its recipe a chat_template");
}

const struct tm *local_now(struct tm *now) { return localtime_r(&(time_t){time(NULL)}, now); }

ingot_status render_now(const ingot_pack *pack, ingot_chat_request request, ingot_prompt **prompt,
                        ingot_error *error) {
  struct tm now;
  request.size = sizeof request;
  request.now = local_now(&now);
  return ingot_chat_render(pack, &request, prompt, error);
}

int command_render(int argc, char **argv) {
  bool ids = false;
  const Option options[] = {
      {"ids", OPTION_FLAG, &ids, NULL, "print the prompt's token ids as a JSON array, not its text"},
      {NULL},
  };
  ingot_pack *pack = open_pack(parse_with_operand(argc, argv, "a pack", options), false);
  require_template(pack);
  size_t size;
  char *json = read_input(&size);
  ingot_prompt *prompt;
  ingot_error error;
  if (render_now(pack, (ingot_chat_request){.json = json, .json_size = size}, &prompt, &error) != INGOT_OK)
    die(EXIT_FAILURE, "%s", error.message);

  if (ids) {
    const uint32_t *tokens = ingot_prompt_tokens(prompt, &size);
    print_json(tokens_as_json(tokens, size));
  } else {
    const char *text = ingot_prompt_text(prompt, &size);
    (void)fwrite(text, 1, size, stdout);
  }
  ingot_prompt_free(prompt);
  free(json);
  ingot_pack_close(pack);
  return EXIT_SUCCESS;
}
