#pragma once

#include <deque>

#include "common/deadline.h"
#include "transport/rdma/completion_poller.h"

namespace regloo::rdma {

/// The wires of one link, one on each rail that both ends have. While the link is being set up, it
/// may drop those that do not reach the peer, as long as one is left.
class WireSet {
 public:
  /// As `Wire::Owner`, with the rail.
  class Owner {
   public:
    virtual void tell(size_t rail, std::string_view note) = 0;
    virtual void onRailFailure(size_t rail, const std::string& cause) = 0;
    virtual void progress() = 0;

   protected:
    ~Owner() = default;
  };

  WireSet(const CompletionPoller& poller, Owner& owner);

  std::vector<std::string> addresses() const;
  /// Takes those of the other end, and keeps as many wires as it has.
  void pairWith(std::vector<std::string> addresses);
  /// Goes on connecting, and tells whether that has ended. A wire that fails is reported.
  bool connect();

  size_t size() const { return wires_.size(); }
  /// Null if there is none on that rail.
  Wire* find(size_t rail) const { return rail < size() ? wires_[rail].get() : nullptr; }
  /// The rails that have a wire.
  const std::vector<size_t>& rails() const { return rails_; }
  void drop(size_t rail);

 private:
  struct RailOwner final : Wire::Owner {
    RailOwner(WireSet::Owner& owner, size_t rail) : owner(owner), rail(rail) {}

    void tell(std::string_view note) override { owner.tell(rail, note); }
    void fail(const std::string& cause) override { owner.onRailFailure(rail, cause); }
    void progress() override { owner.progress(); }

    WireSet::Owner& owner;
    size_t rail;
  };

  std::deque<RailOwner> owners_;
  std::vector<std::unique_ptr<Wire>> wires_;
  std::vector<size_t> rails_;
  std::vector<std::optional<std::string>> unconnected_;  // The other end's addresses, by rail.
  int attempts_ = 0;
  Clock::time_point nextAttempt_;
  bool anyConnected_ = false;
};

}  // namespace regloo::rdma
