#include "rendezvous/store/tcp/protocol.h"

#include <endian.h>

#include "common/bytes.h"

namespace regloo::tcp_store {
namespace {

constexpr std::string_view kMagic = "RGLSTORE";
constexpr size_t kNumberBytes = sizeof(uint32_t);
constexpr size_t kHelloBytes = kMagic.size() + kNumberBytes + 1 + sizeof(Nonce);
constexpr size_t kRequestHeaderBytes = 1 + 3 * kNumberBytes;
constexpr size_t kReplyHeaderBytes = 1 + kNumberBytes;

void appendNumber(std::string& bytes, uint32_t number) {
  bytes += viewOf(htole32(number));
}

uint32_t takeNumber(ByteReader& reader) {
  return le32toh(reader.value<uint32_t>());
}

}  // namespace

std::string encode(const Hello& hello) {
  std::string bytes(kMagic);
  appendNumber(bytes, hello.version);
  bytes += static_cast<char>(hello.hasSecret);
  bytes += viewOf(hello.nonce);
  return bytes;
}

std::string encode(const Request& request) {
  std::string bytes(1, static_cast<char>(request.verb));
  appendNumber(bytes, request.patienceMs);
  appendNumber(bytes, request.key.size());
  appendNumber(bytes, request.value.size());
  bytes.append(request.key).append(request.value);
  return bytes;
}

std::string encode(const Reply& reply) {
  std::string bytes(1, static_cast<char>(reply.status));
  appendNumber(bytes, reply.value.size());
  bytes += reply.value;
  return bytes;
}

Decoded<Hello> decodeHello(std::span<const char> bytes) {
  ByteReader reader({bytes.data(), bytes.size()});
  if (!kMagic.starts_with(reader.take(kMagic.size()))) {
    return {Verdict::Malformed};
  }
  if (bytes.size() < kMagic.size() + kNumberBytes) {
    return {Verdict::Incomplete, kHelloBytes};
  }
  Hello hello{.version = takeNumber(reader)};
  if (hello.version != kVersion) {
    return {Verdict::OtherVersion, 0, hello};
  }
  if (bytes.size() < kHelloBytes) {
    return {Verdict::Incomplete, kHelloBytes};
  }
  const auto hasSecret = reader.value<uint8_t>();
  hello.hasSecret = hasSecret == 1;
  hello.nonce = reader.value<Nonce>();
  return {hasSecret <= 1 ? Verdict::Complete : Verdict::Malformed, kHelloBytes, hello};
}

Decoded<Proof> decodeProof(std::span<const char> bytes) {
  ByteReader reader({bytes.data(), bytes.size()});
  const auto proof = reader.value<Proof>();
  if (reader.overrun()) {
    return {Verdict::Incomplete, proof.size()};
  }
  return {Verdict::Complete, proof.size(), proof};
}

Decoded<Request> decodeRequest(std::span<const char> bytes, size_t maxValueBytes) {
  if (bytes.size() < kRequestHeaderBytes) {
    return {Verdict::Incomplete, kRequestHeaderBytes};
  }
  ByteReader reader({bytes.data(), bytes.size()});
  const auto verb = reader.value<Verb>();
  const uint32_t patienceMs = takeNumber(reader);
  const size_t keyBytes = takeNumber(reader);
  const size_t valueBytes = takeNumber(reader);
  if (verb > Verb::Await || keyBytes > kMaxKeyBytes || (verb >= Verb::Get && valueBytes != 0)) {
    return {Verdict::Malformed};
  }
  if (valueBytes > maxValueBytes) {
    return {Verdict::TooLarge};
  }
  const size_t size = kRequestHeaderBytes + keyBytes + valueBytes;
  if (bytes.size() < size) {
    return {Verdict::Incomplete, size};
  }
  return {
      Verdict::Complete, size, {verb, patienceMs, reader.take(keyBytes), reader.take(valueBytes)}};
}

Decoded<Reply> decodeReply(std::span<const char> bytes) {
  if (bytes.size() < kReplyHeaderBytes) {
    return {Verdict::Incomplete, kReplyHeaderBytes};
  }
  ByteReader reader({bytes.data(), bytes.size()});
  const auto status = reader.value<Status>();
  const size_t valueBytes = takeNumber(reader);
  if (status > Status::WrongSecret || valueBytes > kMaxValueBytes) {
    return {Verdict::Malformed};
  }
  const size_t size = kReplyHeaderBytes + valueBytes;
  if (bytes.size() < size) {
    return {Verdict::Incomplete, size};
  }
  return {Verdict::Complete, size, {status, reader.take(valueBytes)}};
}

Proof proofOf(Side side, std::string_view secret, const Nonce& client, const Nonce& server) {
  return prove(
      secret, {kMagic, side == Side::Client ? "client" : "server", viewOf(client), viewOf(server)});
}

}  // namespace regloo::tcp_store
