// Turns a graph into a plan, or tells what that would do with each node.
#pragma once

#include <yoke_sdk/plugin.hpp>

#include "kernel.hpp"
#include "plan.hpp"

namespace yoke::opencl {

class Context;

// Every node must be one that the plugin supports.
Plan compile_plan(Context& context, const Traits& traits, Graph graph);

// It rehearses the compilation, so the two cannot disagree.
std::vector<sdk::Answer> answer(Context& context, const Traits& traits, Graph graph);

}  // namespace yoke::opencl
