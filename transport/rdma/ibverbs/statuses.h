#pragma once

#include <infiniband/verbs.h>

#include <string>

namespace regloo::ibverbs {

/// The status of a failed completion by name and number, and its likely cause.
std::string explain(const ibv_wc& completion);

}  // namespace regloo::ibverbs
