#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "gloo/common/store.h"

namespace regloo {

/// Owns one group of an engine, and is safe to use from any thread. It is what the API stands on.
class Communicator {
 public:
  Communicator(std::shared_ptr<Engine> engine, int rank, int size);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  const std::shared_ptr<Engine>& engine() const { return engine_; }
  Engine::Turn turn() const { return Engine::Turn(*engine_); }
  /// To be used only during a turn.
  Group& group() const { return *group_; }

  /// Has `start` begin an operation for a listener, waits for it, and throws if it failed.
  template <typename Start>
  Outcome await(Start start) {
    Awaited awaited;
    Engine::Turn turn(*engine_);
    start(awaited);
    awaited.wait(turn);
    return std::move(awaited.outcome);
  }

  /// Makes a collective call and waits for it.
  void run(const gloo::Call& call, std::chrono::milliseconds timeout);
  /// These wait likewise.
  void send(const Message& message, int rank);
  Outcome receive(const Message& message, int rank);
  gloo::AlgorithmKind algorithmFor(const gloo::Call& call);
  /// The name of the transport to a rank, once the connection is up.
  std::string transportTo(int rank, std::chrono::milliseconds timeout);
  /// The number of lower ranks on this host, among those introduced.
  int localRank();
  /// Names a rank that lacks a transport. Only the lowest rank that has it is told.
  std::optional<std::string> firstWithout(const std::string& transport);
  /// Makes a listener's sends and receives let go of it and of their buffers.
  void abandon(const Listener& listener) noexcept;
  /// Waits during a turn for a condition on the listener's sends or receives. If `timeout` passes
  /// first, it returns the cause to report.
  std::optional<std::string> waitOrExplain(Engine::Turn& turn, Condition condition,
                                           const Listener& listener, const char* what,
                                           std::chrono::milliseconds timeout);
  /// That of the context.
  void setTimeout(std::chrono::milliseconds timeout);
  void close();
  void abort(const std::string& reason);

  // Start-up.

  /// Whether all ranks are known beforehand to be on this host, so that no port need be opened.
  bool oneHost = false;
  /// Whether they have turned out to be.
  bool metOnOneHost();
  /// In the size of a Gloo address.
  std::vector<char> record();
  void introduce(int rank, std::span<const char> record);
  /// Exchanges records with all other ranks, and returns once all of them have done so.
  void connect(gloo::IStore& store, std::chrono::milliseconds timeout,
               const std::string& runId = {});
  /// The same, over a communicator whose ranks are the same.
  void connect(Communicator& backing, std::chrono::milliseconds timeout);

  // Offspring.

  /// Collective. Null for a negative colour.
  std::unique_ptr<Communicator> split(int color, int key, std::chrono::milliseconds timeout);
  std::unique_ptr<Communicator> shrink(std::chrono::milliseconds timeout);

  const int rank;
  const int size;
  std::vector<int> parentRanks;  ///< Of the members, if it is the offspring of another.

 private:
  struct Awaited final : Listener {
    void finished(const Outcome& result) override {
      outcome = result;
      done = true;
    }

    void wait(Engine::Turn& turn) const {
      turn.wait([this] { return done; });
      if (outcome.error) {
        std::rethrow_exception(outcome.error);
      }
    }

    Outcome outcome;
    bool done = false;
  };

  struct Discard {
    void operator()(Group* group) const;
    Engine* engine;
  };
  using Embryo = std::unique_ptr<Group, Discard>;

  Communicator(std::shared_ptr<Engine> engine, Group& group);
  Record publish();
  void introduce(Record record);
  void confirmMembers(std::chrono::milliseconds timeout);
  void finishStartUp(std::chrono::milliseconds timeout);
  Embryo conceive();
  /// `numbers` has each member's number for the new group, by its rank in this one.
  std::unique_ptr<Communicator> deliver(Embryo embryo, std::vector<int> ranks,
                                        const std::vector<uint32_t>& numbers);
  template <typename T>
  std::vector<T> allgather(const T& own, std::chrono::milliseconds timeout);

  std::shared_ptr<Engine> engine_;
  Group* group_;
  bool shrunk_ = false;
  bool published_ = false;
  bool opensNetwork_ = false;  // And will close it again.
};

template <typename T>
std::vector<T> Communicator::allgather(const T& own, std::chrono::milliseconds timeout) {
  std::vector<T> all(size);
  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allgather;
  call.setElementType<T>();
  call.input = &own;
  call.output = all.data();
  call.count = 1;
  run(call, timeout);
  return all;
}

}  // namespace regloo
