#include "runtime/cli/sampling_flags.h"

#include <unistd.h>

// Small enough to survive a JSON reader that has only doubles.
static uint64_t fresh_seed(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec + ((uint64_t)getpid() << 32)) %
         (1ULL << 53);
}

static void override(float *value, Number flag) {
  if (flag.is_set) *value = flag.value;
}

ingot_request make_request(const ingot_pack *pack, const SamplingFlags *flags) {
  ingot_request request;
  ingot_request_init(&request, sizeof request, pack);
  override(&request.temperature, flags->temperature);
  override(&request.top_p, flags->top_p);
  override(&request.min_p, flags->min_p);
  override(&request.presence_penalty, flags->presence_penalty);
  override(&request.frequency_penalty, flags->frequency_penalty);
  override(&request.repetition_penalty, flags->repetition_penalty);
  if (flags->max_tokens.is_set) request.max_tokens = (uint32_t)flags->max_tokens.value;
  if (flags->top_k.is_set) request.top_k = (uint32_t)flags->top_k.value;
  request.seed = flags->seed.is_set ? flags->seed.value : fresh_seed();
  return request;
}
