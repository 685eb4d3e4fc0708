#include "models/gemma4_experts.h"

#include "models/experts.h"

#include <math.h>

const Op *gemma4_add_experts(const Net *net, const Op *x, const Op *dense, Nonlinearity *activation) {
  Graph *graph = net->graph;
  Experts experts = experts_in(net, "experts", "moe_intermediate_size");
  experts.activation = activation;
  const Op *h = graph_normalize(graph, x, x->width, net->model->norm_epsilon);
  h = scaled(net, times(net, h, tensor(net, "router.scale", 1, x->width)), 1 / sqrt(x->width));
  const Op *scores = router(net, h, "router.proj", experts);
  const Op *route = graph_route(graph, scores, scores, experts.routing);
  const Op *scales = tensor(net, "router.per_expert_scale", 1, scores->width);
  h = gated_experts(net, rms_norm(net, x, "pre_feedforward_layernorm_2"), route, experts);
  h = graph_mix(graph, times(net, h, graph_chosen(graph, route, scales, x->width)), route);
  return sum(net, rms_norm(net, dense, "post_feedforward_layernorm_1"),
             rms_norm(net, h, "post_feedforward_layernorm_2"));
}
