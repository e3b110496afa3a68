// Recursive doubling of radix k: ceil(log_k P) (a + (k - 1) n (b + g)). Radix P is the one-shot
// allreduce, and on an empty range it is a barrier.
//
// A group splits into at most k parts whose sizes differ by at most one, and each part first finds
// its own sum. Then every member takes the sum of each other part from one member of it, and adds
// all the sums in the order of the parts, so all members form the same expression. A part's first
// member also serves the odd member of a larger part, so no size needs a round to fold ranks in.

#include <algorithm>
#include <array>
#include <limits>

#include "algorithms/patterns/patterns.h"

namespace regloo {
namespace {

/// Members `first` to `first + size - 1`.
struct Group {
  int first;
  int size;
};

/// A group in parts, the larger ones first.
class Split {
 public:
  Split(Group group, int radix)
      : first_(group.first),
        parts_(std::min(radix, group.size)),
        smallSize_(group.size / parts_),
        largeParts_(group.size % parts_) {}

  int parts() const { return parts_; }
  Group operator[](int part) const {
    return {first_ + part * smallSize_ + std::min(part, largeParts_),
            smallSize_ + (part < largeParts_ ? 1 : 0)};
  }
  Group partOf(int member) const {
    int part = 0;
    while (part + 1 < parts_ && (*this)[part + 1].first <= member) {
      part++;
    }
    return (*this)[part];
  }

 private:
  int first_;
  int parts_;
  int smallSize_;
  int largeParts_;
};

/// Turns the sum of this member's part, at `from`, into the sum of all parts.
void exchange(const Builder& builder, const Team& team, const Split& split, Range range, Place from,
              Place to) {
  const auto ranksIn = [&](Group group) {
    return team.ranksIn(group.first, group.first + group.size);
  };
  const size_t count = range.count();
  const Group mine = split.partOf(team.self());
  const Operand partSum = builder.sumAt(from, range, ranksIn(mine));
  const int seat = team.self() - mine.first;

  Schedule* send = nullptr;
  for (int part = 0; part < split.parts(); part++) {
    const Group other = split[part];
    for (int theirs = seat; other.first != mine.first && theirs < other.size; theirs += mine.size) {
      send = send != nullptr ? send : &builder.step(count).from(partSum);
      send->to(team.peerAt(other.first + theirs));
    }
  }

  Schedule& add = builder.step(count);
  int ranks = 0;
  for (int part = 0; part < split.parts(); part++) {
    const Group other = split[part];
    const int theirs = seat < other.size ? seat : 0;
    const Operand message = builder.sumFrom(team.peerAt(other.first + theirs), ranksIn(other));
    add.from(other.first == mine.first ? partSum : message);
    ranks += ranksIn(other);
  }
  add.to(builder.sumAt(to, range, ranks));
  if (send != nullptr) {
    builder.trail(ranksIn(mine), ranks);  // Also when it sends the input, which may be the output.
  }
  builder.endRound();
}

}  // namespace

void doublingAllreduce(const Builder& builder, const Team& team, int radix, Range range,
                       Place source, Place result) {
  // This member's groups, from the whole team down. Each is at most half the last, rounded up.
  std::array<Group, std::numeric_limits<int>::digits> groups;  // NOLINT(*-member-init)
  size_t depth = 0;
  for (Group group{0, team.size()}; group.size > 1;
       group = Split(group, radix).partOf(team.self())) {
    groups[depth++] = group;
  }

  Place from = source;
  while (depth > 0) {
    exchange(builder, team, Split(groups[--depth], radix), range, from, result);
    from = result;
  }
  builder.copy(range, from, result);  // Only a team of one has work left.
  builder.endRound();
}

}  // namespace regloo
