#include "engine/net/roster.h"

#include "common/errors.h"
#include "engine/net/connector.h"
#include "engine/net/machine_load.h"
#include "gloo/common/error.h"

namespace regloo {

using gloo::MakeString;

namespace {

void bind(Member& member, Peer& peer, uint32_t group) {
  if (member.peer == nullptr) {
    member.peer = &peer;
    member.group = group;
    peer.users++;
  }
}

}  // namespace

Roster::Roster(const Record& own, Connector& connector)
    : group_(own.group),
      rank_(own.rank),
      connector_(connector),
      members_(own.size),
      offsets_(own.size, kUnknown) {
  use(rank_).record = own;
  connector_.expectCallers(own.size);
}

Roster::~Roster() {
  for (const auto& [rank, member] : inUse_) {
    if (member.peer != nullptr) {
      member.peer->users--;
    }
  }
}

void Roster::introduce(Record record) {
  if (const std::string difference = disagreement(ownRecord(), record); !difference.empty()) {
    throw gloo::IoException(difference, ErrorCode::Mismatch, {record.rank});
  }
  const bool isNew = !knows(record.rank);
  if (Member* const member = members_[record.rank]) {
    member->record = std::move(record);
  } else {
    const size_t offset = encoded_.size();
    encoded_ += encode(record, /*room=*/SIZE_MAX);
    offsets_[record.rank] = offset;
  }
  known_ += isNew ? 1 : 0;
}

Record Roster::decode(int rank) const {
  return decodeRecord(std::string_view(encoded_).substr(offsets_[rank]), rank);
}

Member& Roster::beginToUse(int rank) const {
  std::optional<Record> record = knows(rank) ? std::optional(decode(rank)) : std::nullopt;
  Member& member = inUse_[rank];
  member.rank = rank;
  member.ownRank = rank_;
  member.record = std::move(record);
  members_[rank] = &member;
  return member;
}

bool Roster::knows(int rank) const {
  const Member* const member = members_[rank];
  return member != nullptr ? member->record.has_value() : offsets_[rank] != kUnknown;
}

int Roster::localRank() const {
  int lower = 0;
  for (int other = 0; other < rank_; other++) {
    lower += knows(other) && recordOf(other).endpoint.host == ownRecord().endpoint.host ? 1 : 0;
  }
  return lower;
}

Record Roster::recordOf(int rank) const {
  if (!knows(rank)) {
    throwBadArgument(MakeString(nameOf(rank_), " is not connected to rank ", rank,
                                ". Call connectFullMesh, or connect that pair, first."));
  }
  return members_[rank] != nullptr ? *members_[rank]->record : decode(rank);
}

void Roster::attach(Member& member) {
  const Record record = recordOf(member.rank);
  bind(member, connector_.reach(record.endpoint), record.group);
  const uint64_t replyTo = uint64_t{ownRecord().group} << 32 | static_cast<uint32_t>(member.rank);
  member.peer->sendControl(member.frame(FrameKind::Attach, {}, replyTo));
  member.attached = true;
}

Member* Roster::sender(Peer& peer, const FrameHeader& header) {
  if (header.source < members_.size()) {
    Member& member = use(static_cast<int>(header.source));
    if (header.kind == FrameKind::Attach) {
      if (!member.record || member.record->endpoint.id == peer.id()) {
        bind(member, peer, header.word >> 32);
        member.acquainted = true;
        member.ownRank = provisional_ ? static_cast<int>(header.word) : rank_;
      }
    }
    if (member.peer == &peer) {
      return &member;
    }
    if (member.peer != nullptr && member.peer->id() == peer.id()) {
      return nullptr;
    }
  }
  throw gloo::IoException(MakeString("it claims to be rank ", header.source));
}

bool Roster::isAt(uint32_t rank, const Peer& peer) const {
  const auto member = static_cast<int>(rank);
  return rank < members_.size() && (!knows(member) || recordOf(member).endpoint.id == peer.id());
}

void Roster::presumeDown(int rank) {
  if (members_[rank] != nullptr && members_[rank]->peer != nullptr) {
    members_[rank]->peer->writer().presumeDown();
  }
}

void Roster::watchMembers() {
  constexpr int kMostWatchingAll = 16;
  std::vector<int> ranks = neighbours();
  for (int rank = 0; size() <= kMostWatchingAll && rank < size(); rank++) {
    ranks.push_back(rank);
  }
  for (const int rank : ranks) {
    connector_.watch(recordOf(rank).endpoint);
  }
}

void Roster::refreshOwnRecord() {
  members_[rank_]->record->endpoint = connector_.endpoint();
}

std::vector<int> Roster::neighbours() const {
  std::vector<int> ranks;
  for (int64_t distance = 1; distance < size(); distance *= 2) {
    for (const int64_t rank : {rank_ + distance, rank_ + size() - distance}) {
      if (const auto neighbour = static_cast<int>(rank % size()); knows(neighbour)) {
        ranks.push_back(neighbour);
      }
    }
  }
  return ranks;
}

void Roster::reachNeighbours() {
  for (const int rank : neighbours()) {
    subscribe(rank);
  }
}

bool Roster::subscribe(int rank) {
  // A rank that is still starting may be called by one whose record it has yet to get.
  Member& member = knows(rank) ? reach(rank) : use(rank);
  if (member.subscriber) {
    return false;
  }
  subscribers_.push_back(rank);
  member.subscriber = true;
  return true;
}

void Roster::tellNeighbours(FrameKind kind, const Key& key, uint64_t word,
                            const std::string& payload) {
  reachNeighbours();
  for (const int rank : subscribers_) {
    if (const Member& member = use(rank); !member.gone()) {
      member.peer->sendControl(member.frame(kind, key, word), payload);
    }
  }
}

bool Roster::anyAcquainted() const {
  return std::ranges::any_of(inUse_, [](const auto& entry) { return entry.second.acquainted; });
}

std::string Roster::obstacleTo(int rank) const {
  const Peer* const peer = use(rank).peer;
  return peer != nullptr ? connector_.obstacle(*peer) : std::string();
}

void Roster::renumber(int rank, int size) {
  // Streams may refer to any member that has spoken, so none of those can be dropped.
  for (const auto& [other, member] : inUse_) {
    if (member.peer != nullptr && (other >= size || other == rank)) {
      throw gloo::IoException(MakeString(
          "Ranks disagree on the members of a new context: ", ownRecord().endpoint.hostName,
          " has rank ", rank, " of ", size, ", and another process claims to be rank ", other,
          ". Start all ranks again."));
    }
  }
  Record own = ownRecord();
  own.rank = rank_ = rank;
  own.size = size;
  inUse_.erase(inUse_.lower_bound(size), inUse_.end());
  members_.resize(size);
  members_.shrink_to_fit();
  offsets_.resize(size);
  offsets_.shrink_to_fit();
  for (auto& [other, member] : inUse_) {
    member.ownRank = rank;
  }
  use(rank).record = std::move(own);
  provisional_ = false;
}

const Topology& Roster::topology() {
  if (!topology_) {
    std::map<uint64_t, int> hosts;
    std::map<uint64_t, MachineLoad> machines;
    std::vector<int> hostOfRank(size());
    bool sharedMemory = true;
    bool oneGpu = true;
    uint16_t links = UINT16_MAX;
    for (int rank = 0; rank < size(); rank++) {
      const Endpoint endpoint = recordOf(rank).endpoint;
      hostOfRank[rank] = hosts.try_emplace(endpoint.host, hosts.size()).first->second;
      machines[endpoint.machine].add(endpoint.cores, endpoint.quotaGroup);
      sharedMemory = sharedMemory && endpoint.has(Endpoint::kSharedMemory);
      oneGpu = oneGpu && endpoint.has(Endpoint::kOneGpu);
      links = std::min(links, endpoint.linkBudget);
    }
    const bool oversubscribed =
        oversubscribed_ || std::ranges::any_of(machines, [](const auto& entry) {
          return entry.second.isOversubscribed();
        });
    topology_.emplace(std::move(hostOfRank), sharedMemory, oversubscribed, links, oneGpu);
    const Endpoint& own = ownRecord().endpoint;
    WaitPolicy& waiting = connector_.net().waiting;
    waiting.oversubscribed |= oversubscribed_ || machines[own.machine].isOversubscribed();
    waiting.rationed |= machines[own.machine].exceedsQuota(own.quotaGroup);
    Workers::noteCores(
        oversubscribed_ ? 0 : std::min<int>(machines[own.machine].coresForRank(), own.cores.count));
    encoded_.shrink_to_fit();  // It is complete.
  }
  return *topology_;
}

void Roster::checkRank(int rank) const {
  if (rank < 0 || rank >= size()) {
    throwBadArgument(MakeString(ownName(), " cannot exchange messages with rank ", rank,
                                ": the rank must be from 0 to ", size() - 1, "."));
  }
}

std::string Roster::nameOf(int rank) const {
  return knows(rank) ? recordOf(rank).name() : MakeString("rank ", rank);
}

}  // namespace regloo
