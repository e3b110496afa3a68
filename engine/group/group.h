#pragma once

#include <span>
#include <string>

#include "engine/fault/timeout_monitor.h"

namespace regloo {

/// One rank's side of a context. It starts operations, and hands each frame and each event to the
/// part that deals with it.
class Group final : OperationOwner {
 public:
  Group(const Record& own, Connector& connector, Scheduler& scheduler);
  ~Group();

  Roster& roster() { return roster_; }
  const Roster& roster() const { return roster_; }
  OperationTable& operations() { return operations_; }
  FailureDetector& failure() { return failure_; }
  const FailureDetector& failure() const { return failure_; }
  TimeoutMonitor& timeouts() { return timeouts_; }

  /// Throws if it is closed or full.
  void requireUsable() const;
  /// Throws EnforceNotMet unless a message can come from those ranks.
  void checkSources(std::span<const int> ranks) const;

  // Starting. These throw if the arguments are bad or the group is closed; otherwise `listener`
  // hears the outcome exactly once, unless it is abandoned first.

  void start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener);
  void start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener,
             std::shared_ptr<GpuTask> gpu, Space space);
  void send(const Message& message, int rank, Listener& listener,
            std::shared_ptr<GpuTask> gpu = nullptr);
  void receive(const Message& message, std::span<const int> ranks, Listener& listener,
               std::shared_ptr<GpuTask> gpu = nullptr);
  void startRma(const gloo::transport::Move::Order& order, int rank, Listener& listener);

  // Given a SpinWait, these may instead finish a small call inline, and then say so.

  bool runOrStart(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener,
                  std::optional<SpinWait>&& spin);
  bool sendOrStart(const Message& message, int rank, Listener& listener,
                   std::optional<SpinWait>&& spin);
  /// The size of the message.
  std::optional<size_t> receiveOrStart(const Message& message, int rank, Listener& listener,
                                       std::optional<SpinWait>&& spin);

  // Ending.

  /// Makes a listener's sends and receives let go of it and of their buffers.
  void abandon(const Listener& listener) noexcept;
  /// Ends the connection with one rank only.
  void disconnect(int rank, const Cause& cause = {});
  /// Has the peers await the delivery of what calls have sent, unless the group has failed.
  void awaitDelivery() noexcept;

  // For the dispatcher.

  Inbox* route(Peer& peer, const FrameHeader& header);
  void control(Peer& peer, const FrameHeader& header, const std::string& payload);
  /// For when a rank may have gone.
  void wakeAll();

  /// The context's. It bounds the wait for delivery.
  std::chrono::milliseconds timeout = gloo::kNoTimeout;
  /// Ranks that the shrink which made this group left out, but that may be running. They count
  /// against a quorum until all members are known to have joined.
  std::vector<Endpoint> outsiders;
  /// The numbers of the groups that this one is a part of, by one split or several.
  std::vector<uint32_t> wholes;
  /// A wait in `shrink` or `grow`, for `regloo status`.
  struct Change {
    const char* name;
    Clock::time_point began = Clock::now();
    std::vector<int> awaited{};
  };
  std::optional<Change> change;
  /// While there is one, `regloo status` finds the job through this group.
  Descriptor notice;
  /// The other ranks have shrunk the group without this one.
  bool leftOut = false;

 private:
  void run(Operation& operation) override;
  void check(Operation& operation, Clock::time_point now) override {
    timeouts_.check(operation, now);
  }
  void abort(const Cause& cause) override { failure_.abort(cause); }

  Collective& prepare(const gloo::Call& call, Space space);
  void launchPrepared(const Collective& collective, std::chrono::milliseconds timeout,
                      Listener& listener);
  Member* inlinePartner(int rank);
  void onDisagreement(const Operation& operation, const Cause& cause);

  Roster roster_;
  const OperationContext context_;
  OperationTable operations_{context_};
  FailureDetector failure_{roster_, operations_, context_.net.oom};
  StallProbe probe_{context_, operations_, failure_};
  TimeoutMonitor timeouts_{roster_, operations_, failure_, probe_};
  uint32_t nextSerial_ = 0;
};

}  // namespace regloo
