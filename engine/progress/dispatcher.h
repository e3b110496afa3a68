#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "engine/group/group.h"
#include "engine/net/control_exchange.h"

namespace regloo {

/// An engine's groups and connections, and the passes that advance them. It never blocks and
/// knows nothing of threads: Engine lets one at a time in.
class Dispatcher final : Router {
 public:
  explicit Dispatcher(Transports transports);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  /// Registrations must go before their transports.
  ~Dispatcher() { net_.rmaMemory.clear(); }

  Group& createGroup(int rank, int size, gloo::AlgorithmKind forced);
  void destroyGroup(Group& group) noexcept;
  Connector& connector() { return connector_; }
  /// While it lives, a handler hears the frames of one kind for one group number.
  class Subscription {
   public:
    Subscription(Dispatcher& dispatcher, FrameKind kind, uint32_t group, ControlHandler& handler)
        : dispatcher_(dispatcher), name_(kind, group) {
      dispatcher.handlers_[name_] = &handler;
    }
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription() { dispatcher_.handlers_.erase(name_); }

   private:
    Dispatcher& dispatcher_;
    std::pair<FrameKind, uint32_t> name_;
  };
  /// Of all groups that are open.
  void awaitDelivery();
  /// For ranks that ask how a group was shrunk after this one has gone on.
  void keepDecision(uint32_t group, const std::string& decision);
  void answerShrink(Peer& peer, const FrameHeader& header, const std::string& payload);
  Group* findGroup(uint32_t number);
  std::vector<Group*> groups() const;
  /// Whether a group is starting.
  bool bootstrapping() const {
    return !handlers_.empty() && handlers_.begin()->first.first == FrameKind::Bootstrap;
  }

  /// Advances the operations that can go on, reading only from the peers that they wait for.
  /// Returns whether anything moved.
  bool pass() { return pass(false); }
  /// A pass that also accepts connections and empties every link.
  bool drain();
  /// Accepts connections and looks into long waits. Returns when it must next be called.
  Deadline pollWhileBusy(Clock::time_point now);

  /// Prepares every link for sleep.
  const WaitSet& arm();
  /// `results` are the waitSet's descriptors after a poll, or null.
  void disarm(const pollfd* results);

  /// Whether anything has moved since the latest pass began.
  bool moved() const { return net_.moved; }
  /// Whether an operation can go on without waiting for anything.
  bool runnable() const { return !scheduler_.runnable.empty() || net_.peerLost; }
  /// Whether anything is in flight. A caller that has yet to say hello may be a stranger, and is
  /// left to the regular sweeps like one that has yet to be accepted.
  bool pending() const {
    return runnable() || scheduler_.gpuTasks.anyDue() || net_.oom.tripped() ||
           !net_.watched.empty() || scheduler_.timers.urgent() || connector_.shakingHands() ||
           bootstrapping();
  }
  bool flushed() { return connector_.flushed(); }
  NetState& net() { return net_; }
  GpuTasks& gpuTasks() { return scheduler_.gpuTasks; }
  bool tracing() const { return scheduler_.trace != nullptr; }
  /// For an engine that has broken down: fails every operation and closes every link.
  void failEverything(const std::exception_ptr& error) noexcept;

 private:
  bool pass(bool drain);
  void runOperations();
  void abortStalledParts(uint32_t whole, const Cause& cause);
  void answerSurvey(Peer& peer, const FrameHeader& header);
  void exchange(Peer& peer, const FrameHeader& header, const std::string& payload);
  Inbox* route(Peer& peer, const FrameHeader& header) override;
  void control(Peer& peer, const FrameHeader& header, const std::string& payload) override;

  NetState net_;
  Scheduler scheduler_;
  Connector connector_;
  std::unordered_map<uint32_t, std::unique_ptr<Group>> groups_;
  std::map<uint32_t, std::string> pastCauses_;  // Of destroyed groups, for ranks that come late.
  std::map<uint32_t, std::string> decisions_;
  std::map<std::pair<FrameKind, uint32_t>, ControlHandler*> handlers_;
  uint32_t nextGroup_ = 1;
  WaitSet armed_;
};

}  // namespace regloo
