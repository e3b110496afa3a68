#include "transport/rdma/greeting.h"

#include "common/bytes.h"
#include "gloo/transport/link.h"
#include "transport/rdma/packet.h"
#include "transport/rdma/pool.h"

namespace regloo::rdma {
namespace {

void require(bool condition) {
  if (!condition) {
    throw gloo::IoException("its greeting is malformed");
  }
}

}  // namespace

std::string encode(const Greeting& greeting) {
  std::string bytes(viewOf(kVersion));
  bytes += viewOf(greeting.token);
  bytes += viewOf(greeting.packetBytes);
  appendText<uint16_t>(bytes, greeting.kind);
  for (const std::string& wire : greeting.wires) {
    appendText<uint16_t>(bytes, wire);
  }
  return bytes;
}

Greeting decodeGreeting(std::string_view bytes) {
  ByteReader in(bytes);
  const auto version = in.value<uint32_t>();
  require(!in.overrun());
  if (version != kVersion) {
    throw gloo::transport::Refusal(gloo::MakeString("the RDMA protocol versions are ", version,
                                                    " and ", kVersion,
                                                    "; run one regloo release on all ranks"));
  }
  Greeting greeting;
  greeting.token = in.value<uint64_t>();
  greeting.packetBytes = in.value<uint32_t>();
  greeting.kind = in.text<uint16_t>();
  while (!in.rest().empty()) {
    greeting.wires.emplace_back(in.text<uint16_t>());
  }
  require(!in.overrun() && greeting.packetBytes >= Pool::kLeastPacketBytes &&
          !greeting.wires.empty());
  return greeting;
}

}  // namespace regloo::rdma
