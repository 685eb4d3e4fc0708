#include "compiler/cli/cli.h"

static const Command *const COMMANDS[] = {&INIT_COMMAND,   &COMPILE_COMMAND, &CALIBRATE_COMMAND,
                                          &VERIFY_COMMAND, &EVAL_COMMAND,    &DEQUANTIZE_COMMAND,
                                          &TUNE_COMMAND,   &PUBLISH_COMMAND, NULL};

static const Program INGOTC = {"ingotc",
                               "Compiles a language model into a pack that `ingot` and libingot run.",
                               "ingotc: error: ", COMMANDS};

static Job job;

Job *command_job(void) { return &job; }

int main(int argc, char **argv) {
  job.reporter = terminal_reporter();
  int status = program_run(&INGOTC, argc, argv);
  job_free(&job);
  return status;
}
