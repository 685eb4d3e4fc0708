#include "compiler/interpreter/pass.h"

#include <string.h>

bool interpreter_embed(const Interpreter *interpreter, const Span *span, float *vector, Error *error) {
  Pass pass = pass_start(interpreter, span, 1);
  const Op *output = pass_logits(&pass);
  bool ran = pass_forward(&pass, (Observer){0}, false, error) && pass_evaluate(&pass, output, error);
  if (ran) memcpy(vector, pass_row(&pass, output, 0), output->width * sizeof *vector);
  pass_finish(&pass);
  return ran;
}
