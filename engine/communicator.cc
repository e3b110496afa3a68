#include "engine/communicator.h"

#include "common/errors.h"
#include "common/settings.h"
#include "engine/call_shape.h"
#include "gloo/common/logging.h"

namespace regloo {
namespace {

// How long closing waits for sends that their callers never waited for.
constexpr std::chrono::seconds kLinger{2};

gloo::AlgorithmKind forcedAlgorithm() {
  const auto name = readText(kAlgorithmSetting);
  try {
    return name ? gloo::parseAlgorithm(*name) : gloo::AlgorithmKind::Auto;
  } catch (const gloo::EnforceNotMet& error) {
    throwBadArgument(gloo::MakeString(kAlgorithmSetting.name, ": ", error.what()));
  }
}

}  // namespace

Communicator::Communicator(std::shared_ptr<Engine> engine, int rank, int size)
    : rank(rank),
      size(size),
      engine_(std::move(engine)),
      group_(&turn().board().createGroup(rank, size, forcedAlgorithm())) {}

Communicator::Communicator(std::shared_ptr<Engine> engine, Group& group)
    : rank(group.rank()), size(group.size()), engine_(std::move(engine)), group_(&group) {}

// NOLINTNEXTLINE(bugprone-exception-escape): a turn throws only if the engine is inherited
Communicator::~Communicator() {
  if (!engine_->inherited()) {
    close();
    const Engine::Turn turn(*engine_);
    turn.board().destroyGroup(*group_);
    if (opensNetwork_) {
      turn.board().connector().closeToNetwork();
    }
  }
}

void Communicator::run(const gloo::Call& call, std::chrono::milliseconds timeout) {
  Awaited awaited;
  Engine::Turn turn(*engine_);
  if (!group_->runOrStart(call, timeout, awaited, turn.patience())) {
    awaited.wait(turn);
  }
}

void Communicator::send(const Message& message, int rank) {
  Awaited awaited;
  Engine::Turn turn(*engine_);
  if (!group_->sendOrStart(message, rank, awaited, turn.patience())) {
    awaited.wait(turn);
  }
}

Outcome Communicator::receive(const Message& message, int rank) {
  Awaited awaited;
  Engine::Turn turn(*engine_);
  if (auto outcome = group_->receiveOrStart(message, rank, awaited, turn.patience())) {
    return *std::move(outcome);
  }
  awaited.wait(turn);
  return std::move(awaited.outcome);
}

gloo::AlgorithmKind Communicator::algorithmFor(const gloo::Call& call) {
  const Engine::Turn turn(*engine_);
  return CallShape(call, rank, group_->topology(), group_->forcedAlgorithm()).plan().algorithm;
}

std::string Communicator::transportTo(int rank, std::chrono::milliseconds timeout) {
  if (rank == this->rank) {
    return "self";
  }
  Engine::Turn turn(*engine_);
  group_->checkRank(rank);
  const Peer& peer = *group_->reach(rank).peer;
  turn.wait([&] { return peer.connected() || peer.lost(); }, deadlineAfter(timeout));
  if (peer.transport().empty()) {
    throw gloo::IoException(gloo::MakeString(
        group_->nameOf(this->rank), " cannot connect to ", group_->nameOf(rank), ": ",
        peer.lost() ? "" : "Timed out. ", turn.board().connector().obstacle(peer)));
  }
  return peer.transport();
}

int Communicator::localRank() {
  const Engine::Turn turn(*engine_);
  const Roster& roster = group_->roster();
  const uint64_t host = roster.ownRecord().endpoint.host;
  int lower = 0;
  for (int other = 0; other < rank; other++) {
    lower += roster.knows(other) && roster.recordOf(other).endpoint.host == host ? 1 : 0;
  }
  return lower;
}

std::optional<std::string> Communicator::firstWithout(const std::string& transport) {
  const Engine::Turn turn(*engine_);
  const Roster& roster = group_->roster();
  if (roster.ownRecord().endpoint.find(transport) == nullptr) {
    return std::nullopt;
  }
  std::optional<std::string> lacking;
  for (int other = 0; other < size; other++) {
    const bool has =
        !roster.knows(other) || roster.recordOf(other).endpoint.find(transport) != nullptr;
    if (has && other < rank) {
      return std::nullopt;
    }
    lacking = has || lacking ? lacking : roster.nameOf(other);
  }
  return lacking;
}

// NOLINTNEXTLINE(bugprone-exception-escape): as above
void Communicator::abandon(const Listener& listener) noexcept {
  if (!engine_->inherited()) {
    const Engine::Turn turn(*engine_);
    group_->abandon(listener);
  }
}

std::optional<std::string> Communicator::waitOrExplain(Engine::Turn& turn, Condition condition,
                                                       const Listener& listener, const char* what,
                                                       std::chrono::milliseconds timeout) {
  if (condition.holds()) {
    return std::nullopt;
  }
  Key census{};
  Deadline verdictBy;
  auto since = Clock::now();
  const auto progressed = [&] {
    const auto before = std::exchange(since, std::max(since, group_->progressOf(listener)));
    return since > before;
  };
  for (;;) {
    const Countdown countdown(timeout, since);
    if (turn.wait(condition, countdown.censusAt)) {
      return std::nullopt;
    }
    if (progressed()) {
      continue;
    }
    census = group_->takeCensus(nullptr);
    verdictBy = Clock::now() + countdown.silence;
    if (turn.wait(condition, countdown.deadline)) {
      return std::nullopt;
    }
    if (!progressed()) {
      break;
    }
  }
  const std::vector<int> awaited = group_->awaitedBy(listener);
  turn.wait([&] { return group_->censusComplete(census) || group_->closed(); }, verdictBy);
  group_->requireOpen();
  return group_->describeTimeout(what, timeout, awaited, census);
}

void Communicator::abort(const std::string& reason) {
  const Engine::Turn turn(*engine_);
  group_->abort(group_->nameOf(rank) + " aborted the context" +
                (reason.empty() ? "." : ": " + reason));
}

void Communicator::setTimeout(std::chrono::milliseconds timeout) {
  if (!engine_->inherited()) {
    const Engine::Turn turn(*engine_);
    group_->timeout = timeout;
  }
}

void Communicator::close() {
  Engine::Turn turn(*engine_);
  turn.poll([&] { return !group_->lingering(); }, Clock::now() + kLinger);
  group_->awaitDelivery();
  group_->close();
  turn.poll([&] { return !turn.board().connector().delivering(); });
}

}  // namespace regloo
