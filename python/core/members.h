#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gloo/context.h"

namespace regloo::python {

/// The ranks of a new group, as numbered in the group that it is made from.
using Members = std::vector<int64_t>;

/// Collective. Throws an IoException on all ranks unless they have given the same members. Ranks
/// meet under a group's name and by their number in it, so two that meant different groups can.
void requireSameMembers(gloo::Context& context, const Members& members);

/// What to add to the error of a group that did not form.
std::string adviseOnMembers(const Members& members);

}  // namespace regloo::python
