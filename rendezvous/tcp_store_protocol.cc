#include "rendezvous/tcp_store_protocol.h"

#include <algorithm>

namespace regloo::tcp_store {
namespace {

constexpr std::string_view kMagic = "RGLSTORE";
constexpr size_t kNumberBytes = sizeof(uint32_t);
constexpr size_t kHelloBytes = kMagic.size() + kNumberBytes + 1 + sizeof(Nonce);
constexpr size_t kRequestHeaderBytes = 1 + 3 * kNumberBytes;
constexpr size_t kReplyHeaderBytes = 1 + kNumberBytes;

void appendNumber(std::string& bytes, uint32_t number) {
  for (size_t i = 0; i < kNumberBytes; i++) {
    bytes += static_cast<char>(number >> (8 * i));
  }
}

/// The caller checks that the bytes are there.
class Reader {
 public:
  explicit Reader(std::span<const char> bytes) : rest_(bytes.data(), bytes.size()) {}

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint32_t number(size_t size = kNumberBytes) {
    uint32_t number = 0;
    for (int shift = 0; const unsigned char byte : take(size)) {
      number |= uint32_t{byte} << shift;
      shift += 8;
    }
    return number;
  }

 private:
  std::string_view rest_;
};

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
  Reader reader(bytes);
  if (!kMagic.starts_with(reader.take(kMagic.size()))) {
    return {Verdict::Malformed};
  }
  if (bytes.size() < kMagic.size() + kNumberBytes) {
    return {Verdict::Incomplete, kHelloBytes};
  }
  Hello hello{.version = reader.number()};
  if (hello.version != kVersion) {
    return {Verdict::OtherVersion, 0, hello};
  }
  if (bytes.size() < kHelloBytes) {
    return {Verdict::Incomplete, kHelloBytes};
  }
  const uint32_t hasSecret = reader.number(1);
  hello.hasSecret = hasSecret == 1;
  std::ranges::copy(reader.take(sizeof(Nonce)), hello.nonce.begin());
  return {hasSecret <= 1 ? Verdict::Complete : Verdict::Malformed, kHelloBytes, hello};
}

Decoded<Proof> decodeProof(std::span<const char> bytes) {
  Proof proof{};
  if (bytes.size() < proof.size()) {
    return {Verdict::Incomplete, proof.size()};
  }
  std::ranges::copy(bytes.first(proof.size()), proof.begin());
  return {Verdict::Complete, proof.size(), proof};
}

Decoded<Request> decodeRequest(std::span<const char> bytes, size_t maxValueBytes) {
  if (bytes.size() < kRequestHeaderBytes) {
    return {Verdict::Incomplete, kRequestHeaderBytes};
  }
  Reader reader(bytes);
  const auto verb = static_cast<Verb>(reader.number(1));
  const uint32_t patienceMs = reader.number();
  const size_t keyBytes = reader.number();
  const size_t valueBytes = reader.number();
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
  Reader reader(bytes);
  const auto status = static_cast<Status>(reader.number(1));
  const size_t valueBytes = reader.number();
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
