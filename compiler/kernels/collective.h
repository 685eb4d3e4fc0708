// What the invocations of a subgroup or a workgroup do together.
#pragma once

#include "compiler/kir/kir.h"
#include "compiler/targets/target.h"

// The invocation's index in its workgroup. With subgroups, each subgroup has consecutive indices.
Value thread_index(const Target *target, uint32_t threads);

// Combines a scalar over the workgroup, with KIR_ADD, KIR_MIN or KIR_MAX. Every invocation gets the result.
Value group_reduce(const Target *target, uint32_t threads, KirOp op, Value value);

// Combines a value over each `width` neighbouring lanes of a subgroup, all of which must take part.
Value lanes_reduce(KirOp op, uint32_t width, Value value);

// The sum over each `team` neighbouring invocations, a power of two, by the cheapest means.
Value team_sum(const Target *target, uint32_t threads, uint32_t team, Value value);

Value sum_of_parts(Value vector);
