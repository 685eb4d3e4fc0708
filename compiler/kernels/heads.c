#include "compiler/kernels/heads.h"

#include "compiler/kernels/projection.h"

enum { WANTED_THREADS = 128 };

// An invocation has one quad, and a workgroup a few whole heads of one token.
Launch heads_kernel(Arena *arena, const KernelSpec *spec) {
  const KernelEnv *env = spec->env;
  uint32_t head_quads = env->head_stride / 4, quads = qkv_rows(env->model) / 4;
  uint32_t threads = larger(WANTED_THREADS / head_quads, 1) * head_quads,
           groups = divide_up(spec->matrix.strips * STRIP_ROWS / 4, threads);
  kir_begin(arena, threads);
  Projection projection = projection_of(spec);
  Value token = built_in(KIR_GROUP_Y, 0), thread = built_in(KIR_THREAD, threads);
  return_if(ge(token, projection.step.rows));

  Quad quad = quad_prepare(&projection, token, mul(mad(built_in(KIR_GROUP_X, groups), threads, thread), 4));
  Value index = quot(quad.row, 4);
  Value values = load(work_array(KIR_READ_ONLY, F32X4, spec->input), mad(token, quads, index));
  Value gains =
      load(buffer_array(BINDING_CONSTANTS, KIR_READ_ONLY, F32X4, 0), add(projection.norm_start, index));
  Array squares = shared_array(F32, threads);
  store(squares, thread, sum_of_parts(mul(values, values)));
  barrier();
  Variable total = variable(0.0);
  Value first = mul(quot(thread, head_quads), head_quads);
  KIR_FOR (other, 0, head_quads, 1) set(total, add(total, load(squares, add(first, other))));

  Value normed =
      mul(mul(values, gains), rsqrt_of(mad(total, 1.0 / env->model->head_dim, env->model->norm_epsilon)));
  quad_finish(&projection, &quad,
              choose(lt(index, (env->model->heads + env->model->kv_heads) * head_quads), normed, values));
  return (Launch){kir_end(), {groups, spec->rows, 1}};
}
