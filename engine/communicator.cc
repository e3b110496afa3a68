#include "engine/communicator.h"

#include "common/errors.h"
#include "common/settings.h"
#include "engine/group/report.h"
#include "engine/membership/newcomer.h"
#include "engine/progress/blocking.h"
#include "engine/status/survey.h"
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
      group_(createGroup(*engine_, rank, size, forcedAlgorithm())) {}

Communicator::Communicator(std::shared_ptr<Engine> engine, Subgroup subgroup)
    : rank(subgroup.group->roster().rank()),
      size(subgroup.group->roster().size()),
      parentRanks(std::move(subgroup.parentRanks)),
      engine_(std::move(engine)),
      group_(std::move(subgroup.group)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): a guard throws only if the engine is inherited
Communicator::~Communicator() {
  if (!engine_->inherited()) {
    // Queued calls are like kernels, and no later call could tell of their failure.
    Engine::Guard(*engine_).poll(
        [&] { return std::ranges::none_of(group_->operations().active(), &Operation::isQueued); },
        deadlineAfter(group_->timeout));
    close();
    const Engine::Guard guard(*engine_);
    if (group_->notice.get() >= 0) {
      guard.dispatcher().net().oom.cleanUp([&] { renewNotice(guard.dispatcher().groups()); });
    }
  }
}

void Communicator::run(const gloo::Call& call, std::chrono::milliseconds timeout) {
  runBlocking(*engine_, *group_, call, timeout);
}

void Communicator::send(const Message& message, int rank) {
  Awaited awaited;
  Engine::Guard guard(*engine_);
  if (!group_->sendOrStart(message, rank, awaited, guard.spinWait())) {
    awaited.wait(guard);
  }
}

Outcome Communicator::receive(const Message& message, std::span<const int> ranks) {
  Awaited awaited;
  Engine::Guard guard(*engine_);
  if (ranks.size() != 1) {
    group_->receive(message, ranks, awaited);
  } else if (const auto bytes =
                 group_->receiveOrStart(message, ranks[0], awaited, guard.spinWait())) {
    return {nullptr, ranks[0], *bytes};
  }
  return awaited.wait(guard);
}

std::unique_ptr<Communicator> Communicator::adopt(Subgroup subgroup) const {
  return std::unique_ptr<Communicator>(
      subgroup.group ? new Communicator(engine_, std::move(subgroup)) : nullptr);
}

std::unique_ptr<Communicator> Communicator::split(int color, int key,
                                                  std::chrono::milliseconds timeout) {
  return adopt(splitGroup(*engine_, *group_, color, key, timeout));
}

std::unique_lock<std::mutex> Communicator::beginSuccession(const char* call) {
  std::unique_lock lock(successionMutex_, std::try_to_lock);
  if (!lock) {
    throw gloo::InvalidOperationException(gloo::MakeString(
        ownName(), " cannot call ", call, " while another thread is in shrink or grow."));
  }
  if (succession_.over()) {
    throw gloo::InvalidOperationException(
        gloo::MakeString(ownName(), " cannot call ", call,
                         ", as it has called shrink or grow on this context already. Use the"
                         " context that it returned."));
  }
  return lock;
}

std::unique_ptr<Communicator> Communicator::handOver(Subgroup successor) {
  std::unique_ptr<Communicator> next = adopt(std::move(successor));
  if (next) {
    next->entrance_ = std::move(entrance_);
    const Engine::Guard guard(*engine_);
    const std::vector<Group*> groups = guard.dispatcher().groups();
    for (Group* const group : groups) {
      std::ranges::replace(group->wholes, group_->roster().group(), next->group_->roster().group());
    }
    renewNotice(groups);
  }
  return next;
}

std::unique_ptr<Communicator> Communicator::shrink(std::chrono::milliseconds timeout) {
  const auto lock = beginSuccession("shrink");
  return handOver(succession_.shrink(timeout));
}

std::unique_ptr<Communicator> Communicator::grow(std::optional<int> wanted,
                                                 std::chrono::milliseconds timeout) {
  const auto lock = beginSuccession("grow");
  if (!entrance_) {
    throw gloo::InvalidOperationException(
        ownName() +
        " cannot grow this context, which newcomers have no way to find. Grow the one from"
        " gloo::connect() or gloo::join(), or one that shrink or grow has made from it.");
  }
  if (wanted && (*wanted < 0 || *wanted > kMostRanks - size)) {
    throwBadArgument(gloo::MakeString(ownName(), " cannot wait for ", *wanted,
                                      " newcomers: the number must be from 0 to ",
                                      kMostRanks - size, "."));
  }
  return handOver(succession_.grow(*entrance_, wanted, timeout));
}

void Communicator::meetNewcomersAt(JobStore job) {
  entrance_ = std::make_unique<Entrance>(engine_, std::move(job));
}

std::unique_ptr<Communicator> Communicator::join(JobStore job, std::chrono::milliseconds timeout) {
  Newcomer newcomer(*engine_, job, forcedAlgorithm());
  Subgroup joined = newcomer.join(timeout);
  job.oneHost = newcomer.oneHost();
  meetNewcomersAt(std::move(job));
  return handOver(std::move(joined));
}

std::vector<gloo::RankStatus> Communicator::survey(const Notice& notice) {
  return regloo::survey(*engine_, notice);
}

gloo::Stats Communicator::stats() {
  const Engine::Guard guard(*engine_);
  return report::statsOf(*group_);
}

void Communicator::postNotice() {
  const Engine::Guard guard(*engine_);
  renewNotice(guard.dispatcher().groups());
}

std::string Communicator::ownName() const {
  const Engine::Guard guard(*engine_);
  return group_->roster().ownName();
}

bool Communicator::isConnectedTo(int rank) const {
  const Engine::Guard guard(*engine_);
  const Member& member = group_->roster().member(rank);
  return !group_->failure().closed() && member.record && !member.gone();
}

bool Communicator::hasRma() const {
  const Engine::Guard guard(*engine_);
  return expose(nullptr, 0) != nullptr;
}

gloo::AlgorithmKind Communicator::algorithmFor(const gloo::Call& call) {
  const Engine::Guard guard(*engine_);
  return CallShape(call, rank, group_->roster().topology(), group_->roster().ownRecord().forced)
      .plan()
      .algorithm;
}

std::string Communicator::transportTo(int rank, std::chrono::milliseconds timeout) {
  if (rank == this->rank) {
    return "self";
  }
  Engine::Guard guard(*engine_);
  group_->roster().checkRank(rank);
  const Peer& peer = *group_->roster().reach(rank).peer;
  guard.wait([&] { return peer.connected() || peer.lost(); }, deadlineAfter(timeout));
  if (peer.transport().empty()) {
    throw gloo::IoException(
        gloo::MakeString(group_->roster().nameOf(this->rank), " cannot connect to ",
                         group_->roster().nameOf(rank), ": ", peer.lost() ? "" : "Timed out. ",
                         guard.dispatcher().connector().obstacle(peer)),
        peer.lost() ? ErrorCode::LinkBroken : ErrorCode::Timeout, {rank});
  }
  return peer.transport();
}

int Communicator::localRank() {
  const Engine::Guard guard(*engine_);
  return group_->roster().localRank();
}

std::optional<std::string> Communicator::firstWithout(const std::string& transport) {
  const Engine::Guard guard(*engine_);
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
    const Engine::Guard guard(*engine_);
    group_->abandon(listener);
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): as above
void Communicator::forgetBuffers(uint32_t tag) noexcept {
  if (!engine_->inherited()) {
    const Engine::Guard guard(*engine_);
    group_->operations().forgetBuffers(tag);
  }
}

void Communicator::awaitMessages(Engine::Guard& guard, Condition condition,
                                 const Listener& listener, const char* what,
                                 std::chrono::milliseconds timeout, std::optional<int> peer) {
  FailureDetector& failure = group_->failure();
  const auto over = [&] { return condition.holds() || failure.closed(); };
  if (const auto cause = waitOrExplain(guard, over, listener, what, timeout)) {
    if (peer) {
      group_->disconnect(*peer, *cause);
      guard.drain();  // Fails the listener's operations, so that they let go of their buffer.
    } else {
      failure.fail(*cause);
    }
    throw cause->error(gloo::MakeString(what, " failed on ", group_->roster().ownName(), ". "));
  }
  if (!condition.holds()) {
    failure.requireOpen();
  }
}

std::optional<Cause> Communicator::waitOrExplain(Engine::Guard& guard, Condition condition,
                                                 const Listener& listener, const char* what,
                                                 std::chrono::milliseconds timeout) {
  if (condition.holds()) {
    return std::nullopt;
  }
  Key poll{};
  Deadline verdictBy;
  auto since = Clock::now();
  const auto progressed = [&] {
    const auto before =
        std::exchange(since, std::max(since, group_->timeouts().progressOf(listener)));
    return since > before;
  };
  for (;;) {
    const Countdown countdown(timeout, since);
    if (guard.wait(condition, countdown.pollAt)) {
      return std::nullopt;
    }
    if (progressed()) {
      continue;
    }
    poll = group_->timeouts().pollStatusForMessages();
    verdictBy = Clock::now() + countdown.silence;
    if (guard.wait(condition, countdown.deadline)) {
      return std::nullopt;
    }
    if (!progressed()) {
      break;
    }
  }
  std::vector<int> awaited;
  listener.operations.forEach([&](const Operation& operation) {
    std::ranges::copy(operation.awaited(), std::back_inserter(awaited));
  });
  guard.wait([&] { return group_->timeouts().pollComplete(poll) || group_->failure().closed(); },
             verdictBy);
  group_->failure().requireOpen();
  return group_->timeouts().causeOfTimeout(what, timeout, awaited, poll);
}

void Communicator::abort(const std::string& reason) {
  const Engine::Guard guard(*engine_);
  group_->failure().abort({ErrorCode::Aborted,
                           {rank},
                           group_->roster().nameOf(rank) + " aborted the context" +
                               (reason.empty() ? "." : ": " + reason)});
}

void Communicator::disconnect(int rank) {
  const Engine::Guard guard(*engine_);
  group_->disconnect(rank);
}

void Communicator::setTimeout(std::chrono::milliseconds timeout) {
  if (!engine_->inherited()) {
    const Engine::Guard guard(*engine_);
    group_->timeout = timeout;
  }
}

void Communicator::close() {
  Engine::Guard guard(*engine_);
  guard.poll(
      [&] { return std::ranges::none_of(group_->operations().active(), &Operation::lingering); },
      Clock::now() + kLinger);
  group_->awaitDelivery();
  group_->failure().close();
  guard.poll([&] {
    Dispatcher& dispatcher = guard.dispatcher();
    return !dispatcher.connector().delivering() && !dispatcher.gpuTasks().anyEnding();
  });
}

}  // namespace regloo
