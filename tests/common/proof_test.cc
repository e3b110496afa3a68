#include "os/proof.h"

#include <gtest/gtest.h>
#include <openssl/hmac.h>

namespace regloo {
namespace {

TEST(Proof, IsOpenSslsHmacForKeysOfEveryLength) {
  const std::string text = "a challenge and its answer";
  for (const int length : {1, 16, 63, 64, 65, 200}) {
    const std::string key(length, static_cast<char>(length));
    Proof expected{};
    HMAC(EVP_sha256(), key.data(), length, reinterpret_cast<const unsigned char*>(text.data()),
         text.size(), reinterpret_cast<unsigned char*>(expected.data()), nullptr);
    EXPECT_TRUE(sameProof(prove(key, {text.substr(0, 5), text.substr(5)}), expected));
    EXPECT_FALSE(sameProof(prove(key + "x", {text}), expected));
  }
}

}  // namespace
}  // namespace regloo
