#include "tests/fuzz/site.h"

#include "tests/fuzz/targets.h"

namespace regloo::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeout = 10min;
constexpr auto kSilence = 20s;
// So little that a few frames need credit and grants.
constexpr size_t kAllowance = 1536;

class NoTransport final : public gloo::transport::Transport {
  using Link = gloo::transport::Link;

  std::string name() const override { return "none"; }
  std::vector<char> address() const override { return {}; }
  std::unique_ptr<Link> dial(const std::vector<char>& /*address*/) override { return nullptr; }
  std::unique_ptr<Link> accept() override { return nullptr; }
  int descriptor() const override { return -1; }
};

Transports noTransports() {
  Transports transports;
  transports.push_back(std::make_unique<NoTransport>());
  return transports;
}

// A site's own id is random, so it goes by a fixed one abroad.
Endpoint aliasOf(Site::Role role) {
  Endpoint endpoint;
  endpoint.id = static_cast<uint64_t>(role) + 1;
  endpoint.linkBudget = Site::kMeetingSize;
  return endpoint;
}

}  // namespace

Site::Site(Role role, Wire& in, Wire& out) : role_(role), dispatcher_(noTransports()) {
  dispatcher_.net().credit = dispatcher_.net().windows = Budget(0, 1, kAllowance);
  peer_ = &dispatcher_.connector().peerFor(
      aliasOf(role == Role::Victim ? Role::Others : Role::Victim).id);
  peer_->users++;
  peer_->connect(dispatcher_.net().track(std::make_unique<MemoryLink>(in, out)), "memory",
                 kAllowance, {});
  for (const Team team : {kWorking, kFollowing, kLeading, kProvisional, kDestroyed}) {
    for (const int rank : ranksHere(team)) {
      const bool provisional = team == kProvisional && role == Role::Victim;
      // It is split from a group that is far larger.
      const int place = provisional ? 4 * kSize : rank;
      Group& group = dispatcher_.createGroup(place, provisional ? place + 1 : kSize, {});
      groups_[{team, rank}] = &group;
      provisional ? group.roster().makeProvisional() : introduceOthers(team, group);
    }
  }
}

std::vector<int> Site::ranksHere(Team team) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < (team == kMeeting ? kMeetingSize : kSize); rank++) {
    if ((rank == victimIn(team)) == (role_ == Role::Victim)) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

Record Site::recordOf(Team team, int rank) {
  Record record{rank, team == kMeeting ? kMeetingSize : kSize, team, {}, aliasOf(Role::Victim)};
  if (rank != victimIn(team)) {
    // Groups are numbered in the order of their making.
    record.group = (team - 1) * (kSize - 1) + rank + (rank < victimIn(team) ? 1 : 0);
    record.endpoint = aliasOf(Role::Others);
  }
  return record;
}

void Site::introduceOthers(Team team, Group& group) {
  for (int rank = 0; rank < kSize; rank++) {
    if (rank != group.roster().rank()) {
      group.roster().introduce(asKnownHere(team, rank));
    }
  }
}

Record Site::asKnownHere(Team team, int rank) {
  Record record = recordOf(team, rank);
  if (role_ == Role::Others && rank != victimIn(team)) {
    record.endpoint = dispatcher_.connector().endpoint();
  }
  return record;
}

void Site::learnMembers() {
  Group& pending = group(kProvisional, victimIn(kProvisional));
  pending.roster().renumber(victimIn(kProvisional), kSize);
  introduceOthers(kProvisional, pending);
}

void Site::post(Team team, Work work) {
  for (const int rank : ranksHere(team)) {
    post(team, work, rank);
  }
}

void Site::post(Team team, Work work, int rank) {
  Group& member = group(team, rank);
  if (member.failure().closed()) {
    return;
  }
  if (work < Work::Messages) {
    startCollective(member, work);
  } else if (rank == victimIn(team) || rank == 1) {
    exchange(member, rank == 1 ? victimIn(team) : 1, work);
  }
}

void Site::startCollective(Group& group, Work work) {
  static constexpr std::array<size_t, kSize> kCounts{3, 3, 3, 3};
  using enum gloo::AlgorithmKind;
  using enum gloo::CollectiveKind;
  gloo::Call call;
  call.tag = static_cast<uint32_t>(work);
  call.setElementType<float>();
  call.count = 12;
  call.input = allocate(call.count * sizeof(float));
  call.output = allocate(call.count * sizeof(float));
  switch (work) {
    case Work::Allreduce: call.collective = Allreduce, call.algorithm = TwoShot; break;
    case Work::Broadcast: call.collective = Broadcast, call.algorithm = Direct; break;
    case Work::Alltoallv:
      call.collective = Alltoallv, call.algorithm = Direct;
      call.counts = call.receiveCounts = kCounts.data();
      break;
    default: call.collective = Barrier, call.algorithm = Direct; break;
  }
  group.start(call, kTimeout, *this);
}

void Site::exchange(Group& group, int other, Work work) {
  const size_t size = work == Work::LongMessages ? kAllowance : 16;
  Message message{work == Work::Writes ? Space::Write : Space::Message, static_cast<uint64_t>(work),
                  allocate(size), size, kTimeout};
  group.receive(message, std::array{other, 3}, *this);
  message.data = allocate(size);
  message.confirmed = true;
  if (work == Work::Writes) {
    message.size = message.remoteOffset = size / 2;
  }
  group.send(message, other, *this);
}

void Site::shrink(Team team) {
  for (const int rank : ranksHere(team)) {
    group(team, rank).failure().abort({ErrorCode::Aborted, {rank}, "it is time to shrink"});
    shrinks_.emplace_back(dispatcher_, group(team, rank), 100 + rank, kSilence);
  }
}

void Site::destroy(Team team) {
  for (const int rank : ranksHere(team)) {
    dispatcher_.destroyGroup(*groups_.extract({team, rank}).mapped());
  }
}

void Site::meet() {
  for (const int rank : ranksHere(kMeeting)) {
    BootstrapTree& meeting =
        meetings_.try_emplace(rank, dispatcher_, recordOf(kMeeting, rank)).first->second;
    if (rank != 0) {
      meeting.join(asKnownHere(kMeeting, BootstrapTree::parentOf(rank)));
    }
    if (role_ == Role::Victim) {
      meeting.ask(recordOf(kMeeting, 1));
    }
  }
}

void Site::settle() {
  for (bool moved = true; moved;) {
    shrinks_.remove_if([](ShrinkAgreement& shrink) {
      try {
        shrink.step();
        return false;
      } catch (const gloo::IoException&) {
        return true;  // It has no quorum.
      }
    });
    dispatcher_.drain();
    dispatcher_.pollWhileBusy(Clock::now());
    moved = dispatcher_.moved() || dispatcher_.runnable();
  }
}

void Site::age(Clock::duration time) {
  dispatcher_.pollWhileBusy(Clock::now() + time);
  settle();
}

void Site::timeOut() {
  for (const auto later : {kTimeout, 3 * kTimeout, 4 * kTimeout}) {
    age(later);
  }
}

void Site::readOutcomes() const {
  for (const ShrinkAgreement& shrink : shrinks_) {
    if (!shrink.decided()) {
      require(!shrink.describeDelay().empty(), "a delay has an explanation");
      continue;
    }
    int previous = -1;
    for (const auto& [rank, number] : shrink.verdicts()) {
      require(std::exchange(previous, rank) < rank && rank < kSize,
              "the survivors are ranks of the old group, each once and in order");
    }
  }
  for (const auto& [rank, meeting] : meetings_) {
    if (meeting.concluded()) {
      require(meeting.table().size() == kMeetingSize, "a table has a record for each rank");
    }
  }
}

}  // namespace regloo::fuzz
