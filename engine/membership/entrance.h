#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/membership/lobby.h"
#include "engine/progress/engine.h"
#include "rendezvous/store/record_store.h"

namespace regloo {

/// Where a job and its newcomers find each other.
struct JobStore {
  /// Gives a view of the store in which no rank has a key. With `hosts`, this process serves it if
  /// rank 0 would at start-up.
  std::function<std::shared_ptr<gloo::IStore>(bool hosts)> open;
  std::string runId;
  bool oneHost = false;  ///< Whether newcomers can only be on this host.
};

/// How a job takes newcomers in. A group hands it on to its successor. It does nothing until this
/// rank calls `grow` as rank 0, and from then on keeps a Lobby, whose record is in the store.
class Entrance {
 public:
  Entrance(std::shared_ptr<Engine> engine, JobStore job)
      : engine_(std::move(engine)), job_(std::move(job)) {}
  Entrance(const Entrance&) = delete;
  Entrance& operator=(const Entrance&) = delete;
  ~Entrance();

  bool oneHost() const { return job_.oneHost; }

  /// The records of `wanted` newcomers, or of all that wait. None if a short wait has not brought
  /// enough. Throws once the deadline has passed.
  std::vector<Record> choose(const Roster& roster, std::optional<int> wanted,
                             std::chrono::milliseconds timeout, Deadline deadline);
  /// Tells those that were chosen last that they are in. It needs the engine's lock held.
  void welcome(int oldSize, const std::vector<Record>& table) {
    open_->lobby->welcome(oldSize, table);
  }

 private:
  struct Open {
    Open(const std::shared_ptr<gloo::IStore>& store, const std::string& runId)
        : store(store), records(*store, runId) {}
    std::shared_ptr<gloo::IStore> store;
    RecordStore records;
    std::optional<Lobby> lobby;
  };

  bool announce(const Roster& roster, bool urgent);

  std::shared_ptr<Engine> engine_;
  JobStore job_;
  std::unique_ptr<Open> open_;
  std::string posted_;
  std::string trouble_;  // With the latest post.
  Clock::duration pause_{};
  Deadline nextPost_{};
};

/// Throws unless a job can announce itself there.
void requireReusable(const RecordStore& store);

}  // namespace regloo
