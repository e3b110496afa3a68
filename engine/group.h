#pragma once

#include <array>
#include <list>
#include <memory>
#include <span>
#include <string>

#include "engine/lookout.h"
#include "engine/messages.h"
#include "engine/ordinals.h"
#include "engine/patience.h"
#include "engine/roster.h"

namespace regloo {

class Collective;

/// Thrown inside an operation to fail its whole group, with a cause that every rank will report.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The moments of a wait that has a timeout, if there is no further progress.
struct Countdown {
  Countdown(std::chrono::milliseconds timeout, Clock::time_point since);

  Clock::duration silence;  ///< How long a census may take.
  Deadline deadline;
  Deadline censusAt;
};

/// One rank's side of a context: its operations, the matching of streams to them, and its failure.
///
/// A group fails when one of its own calls cannot finish. It then tells the first cause to its
/// neighbours and to the ranks that have used it, and they fail in turn if they need it or are in
/// the same call. An abort fails every rank at once.
class Group {
 public:
  Group(const Record& own, Connector& connector, Agenda& agenda);
  ~Group();

  Roster& roster() { return roster_; }
  const Roster& roster() const { return roster_; }
  int rank() const { return roster_.rank(); }
  /// The engine's number for the group.
  uint32_t number() const { return number_; }
  int size() const { return roster_.size(); }
  Member& reach(int rank) { return roster_.reach(rank); }
  std::string nameOf(int rank) const { return roster_.nameOf(rank); }
  gloo::AlgorithmKind forcedAlgorithm() const { return roster_.ownRecord().forced; }
  const Topology& topology();
  /// Throws EnforceNotMet unless this is another rank of the group.
  void checkRank(int rank) const;

  // Starting. These throw if the arguments are bad or the group is closed; otherwise `listener`
  // hears the outcome exactly once, unless it is abandoned first.

  void start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener);
  /// Given patience, it may instead make a small call on the spot, and then returns true.
  bool runOrStart(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener,
                  const std::optional<Patience>& patience);
  void send(const Message& message, int rank, Listener& listener);
  void receive(const Message& message, std::span<const int> ranks, Listener& listener);
  /// As `runOrStart`. These return the outcome if they have finished on the spot.
  std::optional<Outcome> sendOrStart(const Message& message, int rank, Listener& listener,
                                     const std::optional<Patience>& patience);
  std::optional<Outcome> receiveOrStart(const Message& message, int rank, Listener& listener,
                                        std::optional<Patience> patience);
  void access(const gloo::transport::Move::Order& order, int rank, Listener& listener);

  /// Whether a receive for this message is posted, and has not been abandoned.
  bool receiving(const Message& message, int rank) const;
  /// Makes a listener's sends and receives let go of it and of their buffers.
  void abandon(const Listener& listener) noexcept;
  /// Whether sends that nobody will wait for are still on their way.
  bool lingering() const;

  // Ending.

  bool closed() const { return closed_; }
  bool aborted() const { return aborted_; }
  /// Throws an IoException with the reason, if the group is closed.
  void requireOpen() const;
  /// Has the peers await the delivery of what calls have sent, unless the group has failed.
  void awaitDelivery() noexcept;
  void close() noexcept;
  /// Ends the connection with one rank only.
  void disconnect(int rank, const std::string& cause = {});
  void fail(const std::string& cause) {
    agenda_.critical([&] { shutDown(cause, nullptr); });
  }
  /// Fails the group on every rank.
  void abort(const std::string& cause);

  // Explaining a timeout.

  /// The latest progress of a listener's operations, or of any that were started before them.
  Clock::time_point progressOf(const Listener& listener);
  /// Null stands for sends and receives.
  Key takeCensus(const Collective* collective);
  bool censusComplete(const Key& census) const { return lookout_.census().complete(census); }
  std::vector<int> awaitedBy(const Listener& listener) const;
  std::string describeTimeout(const std::string& what, std::chrono::milliseconds timeout,
                              const std::vector<int>& awaited, const Key& census);

  // For the lookout.

  bool hasEntered(const Key& key) const;
  Census::Standing standingIn(const Key& key) const;
  Collective* findCollective(const Key& key) const;
  /// Other ranks move data in this call, which any later one with its tag may be waiting for.
  void noteProgressElsewhere(const Key& key);
  /// Fails the group if it is in this call.
  void failCall(const Key& key, const std::string& cause);
  /// For a rank that is gone: what to report, and from when, as a better cause may yet arrive.
  std::string causeOfAbsence(int rank);
  Deadline blameTime(int rank, Clock::time_point now);

  // For the switchboard.

  void run(Operation& operation);
  /// Acts on an operation whose `checkAt` has come, and sets that anew.
  void check(Operation& operation, Clock::time_point now);
  void wakeAll();
  Inbox* route(Peer& peer, const FrameHeader& header);
  void control(Peer& peer, const FrameHeader& header, const std::string& payload);
  /// What ranks that come too late are told.
  const std::string& firstCause() const { return firstCause_; }

  /// The context's. It bounds the wait for delivery.
  std::chrono::milliseconds timeout = gloo::kNoTimeout;
  /// Ranks that the shrink which made this group left out, but that may be running. They count
  /// against a quorum until all members are known to have joined.
  std::vector<Endpoint> outsiders;
  /// The other ranks have shrunk the group without this one.
  bool leftOut = false;

 private:
  using Operations = std::list<std::unique_ptr<Operation>>;

  // group.cc
  /// The result is the first of `idle_`.
  Collective& prepare(const gloo::Call& call);
  void launchPrepared(Collective& collective, std::chrono::milliseconds timeout,
                      Listener& listener);
  void launch(Operations& from, Operation::Slot slot, std::chrono::milliseconds timeout,
              Listener& listener);
  void finish(Operation& operation, const Outcome& outcome);
  Inbox* openStream(Member& source, const FrameHeader& header);
  Inbox* findStream(const FrameHeader& header);

  // group_express.cc
  Member* expressPartner(const Message& message, int rank);

  // group_timeouts.cc
  void recordProgress(Operation& operation, Clock::time_point now);
  void shareProgress(Clock::time_point now);
  Deadline lookIntoWait(Operation& operation, Clock::time_point now);

  // group_failure.cc
  bool seemsToRun(const Member& member);
  void onLeave(Member& member, const FrameHeader& header, const std::string& cause);
  void onRankGone(Operation& operation, int rank);
  void onMismatch(Operation& operation, const std::string& cause);
  void onUserException(Operation& operation);
  void shutDown(const std::string& cause, Operation* culprit);
  void sayFarewell(const Key& key, uint8_t flags);
  void endOperations(const std::string& reason);
  static std::string describe(const Operation& operation);
  std::exception_ptr errorFor(const Operation& operation, const std::string& reason) const;

  Agenda& agenda_;
  uint32_t number_;
  Roster roster_;
  Lookout lookout_{*this, roster_, agenda_};
  Ordinals ordinals_;
  uint32_t nextSerial_ = 0;
  MessageIndex messages_;

  std::array<Operations, Operation::kRoleCount> active_;  // Each in the order of posting.
  List<Operation> started_;                               // All of those, likewise.
  Clock::time_point sharedAt_;
  Operations idle_;                          // Collectives, the latest used first.
  std::list<std::unique_ptr<Inbox>> early_;  // Streams that await their operation.
  std::unique_ptr<Inbox> spare_;

  bool closed_ = false;
  bool aborted_ = false;
  std::string reason_;      // Why it closed.
  std::string firstCause_;  // The earliest failure that this rank has seen or heard of.
};

}  // namespace regloo
