#pragma once

#include <list>
#include <utility>

#include "engine/communicator.h"

namespace regloo {

/// The finished sends, or receives, of one buffer that no wait has taken yet. It is used only
/// under the engine's lock.
class Completions : public Listener {
 public:
  virtual ~Completions() = default;

  void finished(const Outcome& outcome) override {
    // Callers may never wait, so a run of like outcomes takes no more room than one.
    if (!runs_.empty() && runs_.back().outcome.rank == outcome.rank &&
        !runs_.back().outcome.error == !outcome.error) {
      runs_.back().count++;
    } else {
      runs_.push_back({outcome, 1});
    }
  }

  bool empty() const { return runs_.empty(); }

  /// Returns the peer of the oldest, or throws its error.
  int take() {
    const Outcome outcome = runs_.front().outcome;
    if (--runs_.front().count == 0) {
      runs_.pop_front();
    }
    if (outcome.error) {
      std::rethrow_exception(outcome.error);
    }
    return outcome.rank;
  }

 private:
  struct Run {
    Outcome outcome;
    size_t count;
  };

  std::list<Run> runs_;
};

}  // namespace regloo
