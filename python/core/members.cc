#include "python/core/members.h"

#include <algorithm>
#include <span>

#include "gloo/common/utils.h"
#include "gloo/short_names.h"

namespace regloo::python {
namespace {

constexpr const char* kRemedy =
    "Every rank must make the same groups in the same order, with the same list of ranks for each.";

std::string listMembers(std::span<const int64_t> members) {
  constexpr size_t kMostListed = 16;
  std::string text = "[";
  for (size_t i = 0; i < std::min(members.size(), kMostListed); i++) {
    text += (i > 0 ? ", " : "") + std::to_string(members[i]);
  }
  return text + (members.size() > kMostListed ? ", ...]" : "]");
}

}  // namespace

void requireSameMembers(gloo::Context& context, const Members& members) {
  GLOO_ENFORCE_EQ(std::ssize(members), context.size, "A group needs one member for each rank.");
  // The largest of each member and of its negation: they are opposites only if all ranks agree.
  const size_t size = members.size();
  Members bounds = members;
  for (const int64_t member : members) {
    bounds.push_back(-member);
  }
  context.allreduce(bounds.data(), bounds.size(), gloo::Op::Max);
  for (size_t i = 0; i < size; i++) {
    const int64_t largest = bounds[i];
    const int64_t smallest = -bounds[size + i];
    if (largest != smallest) {
      throw gloo::IoException(
          gloo::MakeString("Ranks gave a new group different members. Rank ", members[context.rank],
                           " (", gloo::getHostname(), ") gave ", listMembers(members),
                           ", but another has rank ", members[i] == largest ? smallest : largest,
                           " in the place of rank ", members[i], ". ", kRemedy));
    }
  }
}

std::string adviseOnMembers(const Members& members) {
  return gloo::MakeString("This rank gave the group the members ", listMembers(members),
                          ", and others may have given different members. ", kRemedy);
}

}  // namespace regloo::python
