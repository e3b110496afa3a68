#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/gpu_calls.h"
#include "engine/membership/start_up.h"
#include "engine/membership/succession.h"
#include "engine/status/notice.h"
#include "gloo/status.h"

namespace regloo {

/// One context's handle on its engine, and all that the API sees of it. Any thread may use it.
class Communicator {
 public:
  using Region = gloo::transport::Region;

  Communicator(std::shared_ptr<Engine> engine, int rank, int size);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  const std::shared_ptr<Engine>& engine() const { return engine_; }
  StartUp& startUp() { return startUp_; }
  /// The methods below are for host memory alone.
  GpuCalls& gpu() { return gpu_; }

  // Blocking calls.

  void run(const gloo::Call& call, std::chrono::milliseconds timeout);
  void send(const Message& message, int rank);
  Outcome receive(const Message& message, std::span<const int> ranks);
  /// Collective. Null for a negative colour.
  std::unique_ptr<Communicator> split(int color, int key, std::chrono::milliseconds timeout);
  std::unique_ptr<Communicator> shrink(std::chrono::milliseconds timeout);
  /// Collective. Null if there is no newcomer to take.
  std::unique_ptr<Communicator> grow(std::optional<int> wanted, std::chrono::milliseconds timeout);
  /// Lets this group and its successors grow.
  void meetNewcomersAt(JobStore job);

  // For a group of one rank, which only lends its engine.

  std::unique_ptr<Communicator> join(JobStore job, std::chrono::milliseconds timeout);
  std::vector<gloo::RankStatus> survey(const Notice& notice);

  // Non-blocking calls. Listeners are called under the engine's lock, so these need it held.

  Engine::Guard lock() const { return Engine::Guard(*engine_); }
  void start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener) {
    group_->start(call, timeout, listener);
  }
  /// The same, but a small call may finish here and now.
  void runOrStart(const Engine::Guard& guard, const gloo::Call& call,
                  std::chrono::milliseconds timeout, Listener& listener) {
    if (group_->runOrStart(call, timeout, listener, guard.spinWait())) {
      listener.finished({});
    }
  }
  void startSend(const Message& message, int rank, Listener& listener) {
    group_->send(message, rank, listener);
  }
  void startReceive(const Message& message, std::span<const int> ranks, Listener& listener) {
    group_->receive(message, ranks, listener);
  }
  void startRma(const gloo::transport::Move::Order& order, int rank, Listener& listener) {
    group_->startRma(order, rank, listener);
  }
  /// Whether a receive for this message is posted, and has not been abandoned.
  bool receiving(const Message& message, int rank) const {
    return group_->operations().matcher().receiving(message, rank);
  }
  /// Null unless a transport has RMA. It must be destroyed under the lock too.
  std::unique_ptr<Region> expose(char* data, size_t size) const {
    return group_->roster().connector().expose(data, size);
  }
  /// Waits for a condition on the listener's sends or receives, or throws. A timeout closes the
  /// context, or only the connection to `peer` if there is one.
  void awaitMessages(Engine::Guard& guard, Condition condition, const Listener& listener,
                     const char* what, std::chrono::milliseconds timeout,
                     std::optional<int> peer = {});

  // Questions.

  std::string ownName() const;
  gloo::Stats stats();
  /// Lets `regloo status` find a group that has connected.
  void postNotice();
  gloo::AlgorithmKind algorithmFor(const gloo::Call& call);
  /// The name of the transport to a rank, once the connection is up.
  std::string transportTo(int rank, std::chrono::milliseconds timeout);
  bool isConnectedTo(int rank) const;
  bool hasRma() const;
  /// The number of lower ranks on this host, among those introduced.
  int localRank();
  /// Names a rank that lacks a transport. Only the lowest rank that has it is told.
  std::optional<std::string> firstWithout(const std::string& transport);

  // Ending.

  /// That of the context, which bounds the wait in `close`.
  void setTimeout(std::chrono::milliseconds timeout);
  /// Makes a listener's sends and receives let go of it and of their buffers.
  void abandon(const Listener& listener) noexcept;
  /// Lets go of what an instance of Gloo's classes has kept registered.
  void forgetBuffers(uint32_t tag) noexcept;
  void disconnect(int rank);
  void close();
  void abort(const std::string& reason);

  const int rank;
  const int size;
  std::vector<int> parentRanks;  ///< Of the members, if it was made from another.

 private:
  Communicator(std::shared_ptr<Engine> engine, Subgroup subgroup);
  std::unique_ptr<Communicator> adopt(Subgroup subgroup) const;
  std::unique_lock<std::mutex> beginSuccession(const char* call);
  std::unique_ptr<Communicator> handOver(Subgroup successor);
  std::optional<Cause> waitOrExplain(Engine::Guard& guard, Condition condition,
                                     const Listener& listener, const char* what,
                                     std::chrono::milliseconds timeout);

  std::shared_ptr<Engine> engine_;
  GroupHandle group_;
  StartUp startUp_{*engine_, *group_};
  GpuCalls gpu_{*engine_, *group_};
  std::mutex successionMutex_;
  std::unique_ptr<Entrance> entrance_;
  Succession succession_{*engine_, *group_};
};

}  // namespace regloo
