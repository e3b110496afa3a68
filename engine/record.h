#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/host.h"
#include "gloo/call.h"

namespace regloo {

struct TransportAddress {
  std::string transport;
  std::vector<char> bytes;
};

/// One engine, as others know it. It may serve many ranks of many groups.
struct Endpoint {
  uint64_t id = 0;
  uint64_t machine = 0;
  uint64_t host = 0;
  Cores cores{};
  std::string hostName;
  std::vector<TransportAddress> addresses;

  const TransportAddress* find(const std::string& transport) const;
};

/// All that a rank tells the others in order to join a group.
struct Record {
  int rank = 0;
  int size = 0;
  uint32_t group = 0;  ///< Its endpoint's number for the group.
  gloo::AlgorithmKind forced = gloo::AlgorithmKind::Auto;
  Endpoint endpoint;
};

/// Encoded records all have this size, which is that of a Gloo address.
constexpr size_t kRecordBytes = 192;

std::vector<char> encode(const Record& record);

/// Throws an IoException, which names `rank`, unless this is its record in our protocol version.
Record decodeRecord(const std::vector<char>& bytes, int rank);

}  // namespace regloo
