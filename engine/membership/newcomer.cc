#include "engine/membership/newcomer.h"

#include "common/bytes.h"
#include "common/limits.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;
using gloo::MakeString;

constexpr auto kSeekInterval = 10ms;
// A lobby whose host has vanished shows only by another's record.
constexpr auto kRecheckInterval = 250ms;

}  // namespace

Newcomer::Newcomer(Engine& engine, const JobStore& job, gloo::AlgorithmKind forced)
    : engine_(engine), store_(job.open(/*hosts=*/false)), records_(*store_, job.runId) {
  requireReusable(records_);
  const Engine::Guard guard(engine_);
  own_.forced = forced;
  own_.endpoint = guard.dispatcher().connector().endpoint();
  subscription_.emplace(guard.dispatcher(), FrameKind::Join, 0,
                        static_cast<ControlHandler&>(*this));
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has shown that a guard can be had
Newcomer::~Newcomer() {
  const Engine::Guard guard(engine_);
  subscription_.reset();
  visit_.reset();
  opening_.reset();
}

Subgroup Newcomer::join(std::chrono::milliseconds timeout) {
  const Deadline deadline = deadlineAfter(timeout);
  for (;;) {
    if (const auto lobby = tryDecodeRecord(records_.read(0, Clock::now()), 0)) {
      knockUnlessWaiting(*lobby);
    }
    std::optional<Seat> seat;
    bool waiting = false;
    {
      Engine::Guard guard(engine_);
      waiting = visit_ && !visit_->over();
      guard.wait(
          [&] {
            return visit_ && (visit_->welcomed || (waiting && (visit_->offer || visit_->over())));
          },
          std::min(deadline, Clock::now() + (waiting ? kRecheckInterval : kSeekInterval)));
      if (visit_ && visit_->welcomed) {
        break;
      }
      if (Clock::now() >= deadline) {
        throw gloo::IoException(MakeString("Timed out waiting ", timeout.count(), "ms for join on ",
                                           own_.endpoint.hostName, ". ", describeDelay()),
                                ErrorCode::Timeout, {});
      }
      waiting = visit_ && !visit_->over();
      seat = waiting ? std::exchange(visit_->offer, std::nullopt) : std::nullopt;
    }
    if (!waiting) {
      group_.reset();  // Members that have grown meanwhile then know that this rank has gone.
    } else if (seat) {
      accept(*seat);
    }
  }
  return enter();
}

void Newcomer::knockUnlessWaiting(const Record& lobby) {
  const Engine::Guard guard(engine_);
  const bool isSame = visit_ && visit_->record.endpoint.key == lobby.endpoint.key;
  if (visit_ && (visit_->welcomed || (isSame && !visit_->over()))) {
    return;
  }
  if (isSame && visit_->peer.lost()) {
    obstacle_ = MakeString("It cannot connect to ", lobby.name(), ": ", visit_->obstacle(), ".");
    // A lobby takes its record out of the store before it turns anybody away.
    if (visit_->peer.loss() == Loss::Refused) {
      throw gloo::IoException("join failed on " + own_.endpoint.hostName + ". " + obstacle_,
                              ErrorCode::LinkBroken, {0});
    }
  }
  Record alike = own_;
  alike.rank = alike.size = lobby.size;
  if (const std::string difference = disagreement(alike, lobby); !difference.empty()) {
    throw gloo::IoException("join failed on " + own_.endpoint.hostName + ". " + difference,
                            ErrorCode::Mismatch, {0});
  }
  if (visit_) {
    visit_->send(kAbsent);
    visit_.reset();
  }
  Connector& connector = guard.dispatcher().connector();
  if (!opening_ && lobby.endpoint.host != own_.endpoint.host) {
    opening_.emplace(connector);
  }
  visit_.emplace(connector, connector.reach(lobby.endpoint), FrameKind::Join, own_, lobby);
  visit_->send(kKnock);
}

// Members may use this rank before it has the table, so its group exists before they have its
// record.
void Newcomer::accept(const Seat& seat) {
  if (!opening_ && seat.oneHost == 0) {
    opening_.emplace(Engine::Guard(engine_).dispatcher().connector());
  }
  group_ = createGroup(engine_, seat.rank, seat.size, own_.forced);
  engine_.locked([&] {
    visit_->send(kAccept, std::string(viewOf(seat.serial)) + encode(group_->roster().ownRecord()));
  });
}

Subgroup Newcomer::enter() {
  const Engine::Guard guard(engine_);
  ByteReader in(visit_->table);
  const int oldSize = in.value<int>();
  if (!group_ || oldSize < 1 || oldSize > group_->roster().rank()) {
    throw gloo::IoException(visit_->record.name() + " sent a malformed list of members.");
  }
  Roster& roster = group_->roster();
  std::string_view rest = in.rest();
  for (int rank = 0; rank < roster.size(); rank++) {
    roster.introduce(takeRecord(rest, rank));
  }
  roster.watchMembers();
  if (opening_ && roster.topology().hostCount() > 1) {
    opening_->keep();
  }
  std::vector<int> ranks = ranksBeforeGrowing(oldSize, roster.size());
  return {std::move(group_), std::move(ranks)};
}

void Newcomer::hear(Peer& peer, const FrameHeader& header, const std::string& payload) {
  if (!visit_ || !visit_->sent(peer, header) || visit_->welcomed) {
    return;
  }
  if (header.tag == kOffer) {
    const auto seat = valueIn<Seat>(payload);
    if (!seat || seat->rank < 1 || seat->rank >= seat->size || seat->size > kMostRanks) {
      throw gloo::IoException("it offered a rank that cannot be");
    }
    visit_->offer = seat;
  } else if (header.tag == kTable && visit_->table.size() <= kMostRanks * kMostRecordBytes) {
    visit_->table += payload;
  }
  visit_->welcomed = header.tag == kTableEnd;
  visit_->sentAway |= header.tag == kAbsent;
}

std::string Newcomer::describeDelay() const {
  if (visit_ && visit_->peer.connected()) {
    return "It is waiting at " + visit_->record.name() +
           ", but the job has not called grow since, or waits there for more newcomers.";
  }
  if (!records_.outage().empty()) {
    return records_.outage() + " A store that rank 0 hosts is there only once the job calls grow.";
  }
  if (!visit_) {
    return "No job has called grow at this store. Give join the job's store and run id. A job that"
           " has its run id from its launcher must be started with REGLOO_RUN_ID instead.";
  }
  return !obstacle_.empty() ? obstacle_
                            : MakeString("It cannot connect to ", visit_->record.name(), ": ",
                                         visit_->obstacle(), ".");
}

}  // namespace regloo
