#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "os/proof.h"

// What a TCP store's client and server say. One connection carries one request:
//
//   client: Hello   [Proof]           Request
//   server:    Hello      [Reply with Proof]   Reply
//
// The proofs are there if both have a secret. Without one, the request follows the hello at once.
// Numbers are little-endian. Decoding is pure, allocates nothing, and gives views of its input.
namespace regloo::tcp_store {

constexpr uint32_t kVersion = 1;
constexpr size_t kMaxKeyBytes = 4096;
constexpr size_t kMaxValueBytes = size_t{1} << 30;  ///< No server's limit is higher.

/// Every version starts with the same magic word and the version.
struct Hello {
  uint32_t version = kVersion;
  bool hasSecret = false;
  Nonce nonce{};
};

enum class Verb : uint8_t { Create, Replace, RemoveIf, Get, Await };

struct Request {
  Verb verb = Verb::Get;
  uint32_t patienceMs = 0;  ///< How long Get and Await may wait for the key.
  std::string_view key{};
  std::string_view value{};
};

enum class Status : uint8_t {
  Done,
  Unset,  ///< Also the early answer to a waiter for whom there is no room: it must come back.
  AlreadySet,
  TooLarge,  ///< The value of this and of Full is the limit, in digits.
  Full,
  WrongSecret,
};

struct Reply {
  Status status = Status::Done;
  std::string_view value{};
};

enum class Verdict { Complete, Incomplete, Malformed, OtherVersion, TooLarge };

template <typename Message>
struct Decoded {
  Verdict verdict;
  size_t size = 0;  ///< If complete, the message's. If incomplete, what to have for the next try.
  Message message{};
};

std::string encode(const Hello& hello);
std::string encode(const Request& request);
std::string encode(const Reply& reply);

Decoded<Hello> decodeHello(std::span<const char> bytes);
Decoded<Proof> decodeProof(std::span<const char> bytes);
Decoded<Request> decodeRequest(std::span<const char> bytes, size_t maxValueBytes);
Decoded<Reply> decodeReply(std::span<const char> bytes);

enum class Side { Client, Server };

/// Good for one side of one connection only.
Proof proofOf(Side side, std::string_view secret, const Nonce& client, const Nonce& server);

}  // namespace regloo::tcp_store
