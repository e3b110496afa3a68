#include "os/proof.h"

// These calls keep no global state. The newer ones load providers, which slows every rank's
// start, and fail if the process forks or exits while another thread is inside them.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <bit>

#include "os/host.h"

namespace regloo {
namespace {

Proof digest(std::string_view first, std::initializer_list<std::string_view> rest) {
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, first.data(), first.size());
  for (const std::string_view part : rest) {
    SHA256_Update(&context, part.data(), part.size());
  }
  Proof result;
  SHA256_Final(reinterpret_cast<unsigned char*>(result.data()), &context);
  return result;
}

}  // namespace

Nonce randomNonce() {
  return std::bit_cast<Nonce>(std::array{randomId(), randomId()});
}

Proof prove(std::string_view key, std::initializer_list<std::string_view> parts) {
  std::array<char, SHA256_CBLOCK> block{};
  if (key.size() > block.size()) {
    std::ranges::copy(digest(key, {}), block.begin());
  } else {
    std::ranges::copy(key, block.begin());
  }
  const auto padded = [&](char pad) {
    auto result = block;
    for (char& byte : result) {
      byte ^= pad;
    }
    return result;
  };
  return digest(viewOf(padded(0x5c)), {viewOf(digest(viewOf(padded(0x36)), parts))});
}

bool sameProof(const Proof& first, const Proof& second) {
  return CRYPTO_memcmp(first.data(), second.data(), first.size()) == 0;
}

}  // namespace regloo
