#include "transport/fabric/greeting.h"

#include "common/proof.h"
#include "gloo/transport/link.h"
#include "transport/fabric/packet.h"
#include "transport/fabric/pool.h"

namespace regloo::fabric {
namespace {

void require(bool condition) {
  if (!condition) {
    throw gloo::IoException("its greeting is malformed");
  }
}

void appendText(std::string& bytes, const std::string& text) {
  bytes += viewOf(static_cast<uint16_t>(text.size()));
  bytes += text;
}

std::string_view take(std::string_view& bytes, size_t size) {
  require(size <= bytes.size());
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

template <typename T>
T takeValue(std::string_view& bytes) {
  T value;
  std::memcpy(&value, take(bytes, sizeof value).data(), sizeof value);
  return value;
}

std::string takeText(std::string_view& bytes) {
  return std::string(take(bytes, takeValue<uint16_t>(bytes)));
}

}  // namespace

std::string encode(const Greeting& greeting) {
  std::string bytes(viewOf(kVersion));
  bytes += viewOf(greeting.token);
  bytes += viewOf(greeting.packetBytes);
  appendText(bytes, greeting.kind);
  for (const std::string& wire : greeting.wires) {
    appendText(bytes, wire);
  }
  return bytes;
}

Greeting decodeGreeting(std::string_view bytes) {
  if (const auto version = takeValue<uint32_t>(bytes); version != kVersion) {
    throw gloo::transport::Refusal(gloo::MakeString("the fabric protocol versions are ", version,
                                                    " and ", kVersion,
                                                    "; run one regloo release on all ranks"));
  }
  Greeting greeting;
  greeting.token = takeValue<uint64_t>(bytes);
  greeting.packetBytes = takeValue<uint32_t>(bytes);
  greeting.kind = takeText(bytes);
  while (!bytes.empty()) {
    greeting.wires.push_back(takeText(bytes));
  }
  require(greeting.packetBytes >= Pool::kLeastPacketBytes && !greeting.wires.empty());
  return greeting;
}

}  // namespace regloo::fabric
