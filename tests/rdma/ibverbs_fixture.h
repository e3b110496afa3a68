#pragma once

#include <gmock/gmock.h>

#include "gloo/connect.h"
#include "tests/engine/devices.h"
#include "tests/rdma/ibverbs_shim.h"

namespace regloo::test {

using Words = std::vector<uint32_t>;

constexpr size_t kMebibyte = size_t{1} << 20;
constexpr size_t kLargeCount = kMebibyte / sizeof(uint32_t) + 1;

class Ibverbs : public testing::Test {
 protected:
  void SetUp() override { REGLOO_SKIP_WITHOUT(Wiring::Ibverbs); }

  /// Ranks are processes, each with a shim. They connect after `prepare`.
  void run(int size, const std::function<void(int)>& prepare, const RankBody& body) {
    start(size, [&](int rank) {
      prepare(rank);
      const Context context = connect(rank, size, "ibverbs");
      body(context);
      context->barrier();
    });
  }

  void run(int size, const RankBody& body) {
    run(
        size, [](int) {}, body);
  }

  void start(int size, const std::function<void(int)>& body) {
    Processes ranks(size, [&](int rank) {
      ::setenv("REGLOO_IFNAME", "lo", 1);
      ::setenv("REGLOO_SHM", "0", 1);
      ::setenv("REGLOO_CARDS", "rxe0", 1);
      shim_ = &VerbsShim::install();
      body(rank);
    });
    for (int rank = 0; rank < size; rank++) {
      EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
    }
  }

  Context connect(int rank, int size, const std::string& transport) const {
    return gloo::connect(
        {rank, size, "file://" + directory_.path().string(), transport, std::chrono::seconds(120)});
  }

  VerbsShim* shim_ = nullptr;
  TempDirectory directory_;
};

inline void expectBroadcastWorks(const Context& context, uint32_t* data, size_t count, int seed) {
  const Words expected = termsOf(seed, count);
  if (context->rank == 0) {
    std::ranges::copy(expected, data);
  }
  context->broadcast(data, count, 0);
  EXPECT_TRUE(std::equal(expected.begin(), expected.end(), data));
}

inline void expectLargeBroadcastWorks(const Context& context) {
  expectBroadcastWorks(context, Words(kLargeCount).data(), kLargeCount, 0);
}

/// Rank 1's key for a buffer, on every rank.
inline std::unique_ptr<gloo::transport::RemoteKey> shareKey(
    const Context& context, gloo::transport::UnboundBuffer* buffer) {
  std::array<char, 1024> text{};
  if (context->rank == 1) {
    std::ranges::copy(buffer->getRemoteKey()->serialize(), text.begin());
  }
  context->broadcast(text.data(), text.size(), 1);
  return context->deserializeRemoteKey(text.data());
}

inline auto bufferOver(const Context& context, Words& words) {
  return context->createUnboundBuffer(words.data(), words.size() * sizeof words[0]);
}

inline void expectPutAndGetWork(const Context& context, size_t count) {
  const size_t bytes = count * sizeof(uint32_t);
  Words words = context->rank == 0 ? termsOf(0, count) : Words(count + 2, 7);
  const auto buffer = bufferOver(context, words);
  const auto key = shareKey(context, buffer.get());
  Words expected = termsOf(0, count);
  expected.insert(expected.begin(), 7);
  expected.push_back(7);
  if (context->rank == 0) {
    EXPECT_THROW(buffer->put(*key, 0, 1, 0, bytes), gloo::EnforceNotMet);
    EXPECT_THROW(buffer->get(*key, 0, 0, 9, bytes), gloo::EnforceNotMet);
    buffer->put(*key, 0, 0, 4, bytes);
    int owner = -1;
    buffer->waitSend(&owner);
    EXPECT_EQ(owner, 1);
    Words copy(count + 2);
    const auto reader = bufferOver(context, copy);
    reader->get(*key, 0, 0, 0, key->size);
    reader->waitSend();
    EXPECT_TRUE(copy == expected);
  }
  context->barrier();
  EXPECT_TRUE(context->rank != 1 || words == expected);
}

}  // namespace regloo::test
