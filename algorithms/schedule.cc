#include "algorithms/schedule.h"

#include <algorithm>

namespace regloo {

void Schedule::clear() {
  operands_.clear();
  steps_.clear();
  roundEnds_.clear();
  scratchCount_ = 0;
}

void Schedule::add(size_t count, std::span<const Operand> sources,
                   std::span<const Operand> destinations) {
  steps_.push_back({count, static_cast<uint32_t>(operands_.size()),
                    static_cast<uint32_t>(sources.size()),
                    static_cast<uint32_t>(destinations.size()), false});
  for (const auto side : {sources, destinations}) {
    for (const Operand& operand : side) {
      operands_.push_back(operand);
      if (operand.kind == Operand::Scratch) {
        scratchCount_ = std::max(scratchCount_, operand.index + count);
      }
    }
  }
}

void Schedule::endRound() {
  if (steps_.size() > (roundEnds_.empty() ? 0 : roundEnds_.back())) {
    roundEnds_.push_back(steps_.size());
  }
}

}  // namespace regloo
