#include "engine/roster.h"

#include <map>

#include "common/errors.h"
#include "engine/connector.h"
#include "gloo/common/error.h"
#include "transport/shm/transport.h"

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
    : rank_(own.rank), connector_(connector), members_(own.size) {
  for (int rank = 0; rank < own.size; rank++) {
    members_[rank].rank = rank;
    members_[rank].ownRank = rank_;
  }
  members_[rank_].record = own;
}

Roster::~Roster() {
  for (const Member& member : members_) {
    if (member.peer != nullptr) {
      member.peer->users--;
    }
  }
}

void Roster::introduce(Record record) {
  if (const std::string difference = disagreement(ownRecord(), record); !difference.empty()) {
    throw gloo::IoException(difference);
  }
  members_[record.rank].record = std::move(record);
}

const Record& Roster::recordOf(int rank) const {
  const std::optional<Record>& record = members_[rank].record;
  if (!record) {
    throwBadArgument(MakeString(nameOf(rank_), " is not connected to rank ", rank,
                                ". Call connectFullMesh, or connect that pair, first."));
  }
  return *record;
}

void Roster::attach(Member& member) {
  const Record& record = recordOf(member.rank);
  bind(member, connector_.reach(record.endpoint), record.group);
  const uint64_t replyTo = uint64_t{ownRecord().group} << 32 | static_cast<uint32_t>(member.rank);
  member.peer->sendControl(member.frame(FrameKind::Attach, {}, replyTo));
  member.attached = true;
}

Member& Roster::sender(Peer& peer, const FrameHeader& header) {
  if (header.source < members_.size()) {
    Member& member = members_[header.source];
    if (header.kind == FrameKind::Attach) {
      if (!member.record || member.record->endpoint.id == peer.id()) {
        bind(member, peer, header.word >> 32);
        member.acquainted = true;
        member.ownRank = provisional_ ? static_cast<int>(header.word) : rank_;
      }
    }
    if (member.peer == &peer) {
      return member;
    }
  }
  throw gloo::IoException(MakeString("it claims to be rank ", header.source));
}

void Roster::reachNeighbours() {
  for (int64_t distance = 1; distance < size(); distance *= 2) {
    for (const int64_t rank : {rank_ + distance, rank_ + size() - distance}) {
      if (const Member& member = members_[rank % size()]; member.record) {
        confideIn(member.rank);
      }
    }
  }
}

bool Roster::confideIn(int rank) {
  Member& member = reach(rank);
  if (member.confidant) {
    return false;
  }
  confidants_.push_back(rank);
  member.confidant = true;
  return true;
}

void Roster::tellNeighbours(FrameKind kind, const Key& key, uint64_t word,
                            const std::string& payload) {
  reachNeighbours();
  for (const int rank : confidants_) {
    if (const Member& member = members_[rank]; !member.gone()) {
      member.peer->sendControl(member.frame(kind, key, word), payload);
    }
  }
}

std::string Roster::obstacleTo(int rank) const {
  const Peer* const peer = members_[rank].peer;
  return peer != nullptr ? connector_.obstacle(*peer) : std::string();
}

void Roster::renumber(int rank, int size) {
  // Streams may refer to any member that has spoken, so none of those can be dropped.
  for (const Member& member : members_) {
    if (member.peer != nullptr && (member.rank >= size || member.rank == rank)) {
      throw gloo::IoException(MakeString(
          "Ranks disagree on the members of a new context: ", ownRecord().endpoint.hostName,
          " has rank ", rank, " of ", size, ", and another process claims to be rank ", member.rank,
          ". Start all ranks again."));
    }
  }
  Record own = ownRecord();
  own.rank = rank_ = rank;
  own.size = size;
  while (this->size() > size) {
    members_.pop_back();
  }
  for (Member& member : members_) {
    member.ownRank = rank;
  }
  members_[rank].record = std::move(own);
  provisional_ = false;
}

// Ranks whose masks start at different cores are taken to have separate ones.
bool Roster::isCrowded() const {
  struct Machine {
    int ranks = 0;
    int limit = 0;
    std::map<int, int> coresFrom;
  };
  std::map<uint64_t, Machine> machines;
  for (int rank = 0; rank < size(); rank++) {
    const Endpoint& endpoint = recordOf(rank).endpoint;
    Machine& machine = machines[endpoint.machine];
    machine.ranks++;
    machine.limit = std::max<int>(machine.limit, endpoint.cores.limit);
    int& cores = machine.coresFrom[endpoint.cores.first];
    cores = std::max<int>(cores, endpoint.cores.count);
  }
  return std::any_of(machines.begin(), machines.end(), [](const auto& entry) {
    int cores = 0;
    for (const auto& [first, count] : entry.second.coresFrom) {
      cores += count;
    }
    return entry.second.ranks > std::min(cores, entry.second.limit);
  });
}

const Topology& Roster::topology() {
  if (!topology_) {
    std::map<uint64_t, int> hosts;
    std::vector<int> hostOfRank;
    bool sharedMemory = true;
    bool oneGpu = true;
    uint16_t links = UINT16_MAX;
    for (int rank = 0; rank < size(); rank++) {
      const Endpoint& endpoint = recordOf(rank).endpoint;
      hostOfRank.push_back(hosts.emplace(endpoint.host, hosts.size()).first->second);
      sharedMemory = sharedMemory && endpoint.find(shm::kName) != nullptr;
      oneGpu = oneGpu && endpoint.oneGpu != 0;
      links = std::min(links, endpoint.linkBudget);
    }
    topology_.emplace(std::move(hostOfRank), sharedMemory, crowded_ || isCrowded(), links, oneGpu);
  }
  return *topology_;
}

std::string Roster::nameOf(int rank) const {
  const std::optional<Record>& record = members_[rank].record;
  return record ? record->name() : MakeString("rank ", rank);
}

}  // namespace regloo
