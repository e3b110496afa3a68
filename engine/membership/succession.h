#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/membership/entrance.h"
#include "engine/membership/pending_group.h"
#include "engine/membership/shrink_agreement.h"

namespace regloo {

/// Replaces a group by one of its survivors, or by a larger one. A group has one successor.
///
/// Both ways end in one ShrinkAgreement, as a death can fail `grow` on some ranks only, which then
/// shrink. The group has grown if all members came to the agreement from `grow`. An agreement that
/// has timed out stays in force, so that a later `shrink` takes it up where it was.
class Succession {
 public:
  Succession(Engine& engine, Group& old) : engine_(engine), old_(old) {}
  Succession(const Succession&) = delete;
  Succession& operator=(const Succession&) = delete;
  ~Succession();

  /// Collective over the survivors. It aborts the old group.
  Subgroup shrink(std::chrono::milliseconds timeout);
  /// Collective. It takes `wanted` newcomers, or else those that wait. Without any, the group is
  /// null.
  Subgroup grow(Entrance& entrance, std::optional<int> wanted, std::chrono::milliseconds timeout);
  /// Whether there is a successor, or it is certain that this rank is in none.
  bool over() const { return over_; }

 private:
  struct Growth {
    explicit Growth(Entrance& entrance) : entrance(entrance) {}
    Entrance& entrance;
    std::vector<Record> table;
    std::optional<Connector::Opening> opening;
  };

  std::vector<Record> chooseNewcomers(Entrance& entrance, std::optional<int> wanted,
                                      std::chrono::milliseconds timeout);
  void exchangeRecords(const std::vector<Record>& newcomers, std::chrono::milliseconds timeout);
  void agree(bool growing, std::chrono::milliseconds timeout);
  bool allGrow() const;
  Cause causeOfFailedGrowth() const;
  Subgroup completeGrown();
  Subgroup completeShrunk(std::chrono::milliseconds timeout);
  void end();

  Engine& engine_;
  Group& old_;
  std::optional<PendingGroup> pending_;
  std::unique_ptr<ShrinkAgreement> agreement_;
  std::unique_ptr<Growth> growth_;
  std::vector<ShrinkAgreement::Verdict> verdicts_;
  bool over_ = false;
};

}  // namespace regloo
