#pragma once

#include <string>
#include <vector>

#include "engine/membership/bootstrap_tree.h"
#include "engine/progress/engine.h"
#include "rendezvous/store/record_store.h"

namespace regloo {

/// Finds out who is missing from a bootstrap. A rank vouches for its subtree if that is complete,
/// so a few missing ranks among thousands cost a few dozen calls.
class RollCall {
 public:
  RollCall(Engine& engine, const Roster& roster, const Record& own, BootstrapTree& tree,
           RecordStore& store, Clock::duration grace)
      : engine_(engine), roster_(roster), own_(own), tree_(tree), store_(store), grace_(grace) {}

  /// Returns sentences for an error.
  std::string take() { return store_.untimed() ? fromTreeAlone() : askAround(); }
  const std::vector<int>& missing() const { return missing_; }

 private:
  std::string askAround();
  std::string fromTreeAlone();
  std::string closingAdvice();

  Engine& engine_;
  const Roster& roster_;
  const Record& own_;
  BootstrapTree& tree_;
  RecordStore& store_;
  const Clock::duration grace_;
  std::vector<int> missing_;
};

}  // namespace regloo
