#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/wire/frame.h"
#include "os/host.h"
#include "os/proof.h"

namespace regloo {

struct TransportAddress {
  std::string transport;
  std::vector<char> bytes;
};

/// One engine, as others know it. It may serve many ranks of many groups.
struct Endpoint {
  enum Capability : uint8_t { kOneGpu = 1, kSharedMemory = 2 };

  uint64_t id = 0;
  Nonce key{};  ///< A caller must prove that it knows this. In a store it is a start-up key.
  uint64_t machine = 0;
  uint64_t host = 0;
  Cores cores{};
  uint16_t linkBudget = 0;
  uint8_t capabilities = 0;
  std::string hostName;
  std::vector<TransportAddress> addresses;
  uint64_t quotaGroup = 0;  ///< Those of a machine that have the same share `cores.limit`.

  bool has(Capability capability) const { return (capabilities & capability) != 0; }
  const TransportAddress* find(const std::string& transport) const;
};

/// All that a rank tells the others in order to join a group. Later versions may only add to the
/// end of its encoding: a record of any version must be good for a call, to learn if it is stale.
struct Record {
  int rank = 0;
  int size = 0;
  uint32_t group = 0;  ///< Its endpoint's number for the group.
  gloo::AlgorithmKind forced = gloo::AlgorithmKind::Auto;
  Endpoint endpoint;
  uint32_t version = kProtocolVersion;

  // These help to tell two jobs apart that have no run id.
  uint32_t jobId = 0;  ///< The same in processes that have met before.
  uint16_t commandLine = 0;

  // Only in a store.
  uint8_t beat = 0;         ///< Changes while its owner waits.
  std::string complaint{};  ///< Added by a rank that cannot connect to the owner, to say why.

  bool sameOwner(const Record& other) const {
    return endpoint.id == other.endpoint.id && group == other.group;
  }
  /// "rank 3 (hostname)".
  std::string name() const;
};

/// No record without a complaint is longer.
constexpr size_t kMostRecordBytes = 512;

/// The host's name is cut short to fit `room`. Throws EnforceNotMet if that is not enough.
std::string encode(const Record& record, size_t room = kMostRecordBytes);

/// For collectives, whose blocks have one size.
using PaddedRecord = std::array<char, kMostRecordBytes>;
PaddedRecord padded(const Record& record);

// These throw an IoException, which names `rank`, unless the bytes begin with its record.
Record takeRecord(std::string_view& bytes, int rank);
inline Record decodeRecord(std::string_view bytes, int rank) {
  return takeRecord(bytes, rank);
}
std::optional<Record> tryDecodeRecord(std::string_view bytes, int rank);

/// How two ranks were started so differently that they cannot be in one group, or "".
std::string disagreement(const Record& own, const Record& other);

}  // namespace regloo
