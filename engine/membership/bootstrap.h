#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/membership/bootstrap_tree.h"
#include "engine/progress/engine.h"
#include "rendezvous/store/record_store.h"

namespace regloo {

/// Takes a rank through a BootstrapTree on the calling thread, which alone may use the store. The
/// store only tells where to call: a rank posts its own record, and reads its parent's.
class Bootstrap {
 public:
  Bootstrap(Engine& engine, const Group& group, Record own, RecordStore& store,
            std::chrono::milliseconds timeout);
  Bootstrap(const Bootstrap&) = delete;
  Bootstrap& operator=(const Bootstrap&) = delete;
  ~Bootstrap();

  /// Returns the records of all ranks, or throws an IoException that says why not.
  std::vector<Record> run();

 private:
  /// Calls to one parent that keep failing.
  struct Retry {
    Clock::time_point since;
    uint8_t beat;
  };

  bool over() const;
  void beat();
  bool readOwnKey();
  bool post();
  Deadline releaseTable();
  void seekParent();
  void reconsiderParent(const Record& record);
  [[noreturn]] void giveUp();

  Engine& engine_;
  const Group& group_;
  RecordStore& store_;
  const std::chrono::milliseconds timeout_;
  const Deadline deadline_;
  const Clock::duration grace_;  // For each step of explaining a failure.
  Record own_;                   // As it is posted.
  std::optional<BootstrapTree> tree_;

  std::string posted_;
  const BootstrapTree::Asked* rival_ = nullptr;  // The latest other claim to our rank.
  Deadline nextBeat_{};
  Clock::duration beatInterval_;
  Deadline nextLook_{};
  Clock::duration lookInterval_;
  std::optional<Retry> retry_;
  std::optional<Clock::time_point> heldSince_;
  Deadline releaseAt_;
};

}  // namespace regloo
