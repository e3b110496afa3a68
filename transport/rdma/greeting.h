#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace regloo::rdma {

/// What each end of a link first tells the other.
struct Greeting {
  uint64_t token = 0;
  uint32_t packetBytes = 0;
  std::string kind;
  std::vector<std::string> wires;  ///< An address for each rail.
};

std::string encode(const Greeting& greeting);
/// Throws Refusal for another version, and an IoException for rubbish.
Greeting decodeGreeting(std::string_view bytes);

}  // namespace regloo::rdma
