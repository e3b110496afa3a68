#include "algorithms/schedule.h"

namespace regloo {

void Schedule::clear() {
  operands_.clear();
  steps_.clear();
  roundEnds_.clear();
  scratchCount_ = wideCount_ = 0;
}

void Schedule::add(size_t count, std::span<const Operand> sources,
                   std::span<const Operand> destinations) {
  step(count);
  for (const Operand source : sources) {
    from(source);
  }
  for (const Operand destination : destinations) {
    to(destination);
  }
}

void Schedule::endRound() {
  if (steps_.size() > (roundEnds_.empty() ? 0 : roundEnds_.back())) {
    roundEnds_.push_back(steps_.size());
  }
}

}  // namespace regloo
