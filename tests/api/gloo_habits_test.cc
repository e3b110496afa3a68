// What programs written for Gloo rely on, though its manual may not promise it.

#include <gmock/gmock.h>

#include <numeric>

#include "gloo/allgather.h"
#include "gloo/allreduce.h"
#include "gloo/broadcast.h"
#include "gloo/short_names.h"
#include "gloo/transport/tcp/device.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(GlooHabits, AContextOfOneRankNeedsNoConnecting) {
  const auto context = std::make_shared<gloo::Context>(0, 1);
  std::array in{1, 2};
  std::array out{0, 0};
  gloo::AllreduceOptions options(context);
  options.setInput(in.data(), 2);
  options.setOutput(out.data(), 2);
  options.setReduceFunction(&gloo::sum<int>);
  gloo::allreduce(options);
  EXPECT_EQ(out, in);
}

TEST(GlooHabits, DataThatIsOnlyMovedMayChangeItsType) {
  runThreads(3, Wiring::Tcp, [](const Context& context) {
    for (const size_t count : {3, 300001}) {
      std::vector<float> values(count, context->rank == 0 ? 1.5F : 0);
      gloo::BroadcastOptions options(context);
      options.setRoot(0);
      if (context->rank == 0) {
        options.setOutput(values.data(), count);
      } else if (context->rank == 1) {
        options.setOutput(reinterpret_cast<char*>(values.data()), count * sizeof(float));
      } else {
        options.setOutput(reinterpret_cast<uint16_t*>(values.data()), count * 2);
      }
      gloo::broadcast(options);
      EXPECT_EQ(values, std::vector(count, 1.5F));
    }
  });
}

TEST(GlooHabits, AnInputMayLieAnywhereInTheOutput) {
  runThreads(2, Wiring::Shm, [](const Context& context) {
    std::array all{0, 10 + context->rank, 20 + context->rank, 0};
    gloo::AllgatherOptions options(context);
    options.setInput(&all[1], 2);
    options.setOutput(all.data(), 4);
    gloo::allgather(options);
    EXPECT_THAT(all, ElementsAre(10, 20, 11, 21));
  });
}

TEST(GlooHabits, BcubeIgnoresTheSegmentSize) {
  runThreads(2, Wiring::Shm, [](const Context& context) {
    std::vector<int> values(1000, 1);
    gloo::AllreduceOptions options(context);
    options.setOutput(values.data(), values.size());
    options.setReduceFunction(&gloo::sum<int>);
    options.setAlgorithm(gloo::AllreduceOptions::Algorithm::BCUBE);
    options.setMaxSegmentSize(context->rank == 0 ? 128 : 1024);
    gloo::allreduce(options);
    EXPECT_EQ(values, std::vector(1000, 2));
  });
}

TEST(GlooHabits, AWaitOfZeroDoesNotWait) {
  runThreads(1, Wiring::Shm, [](const Context& context) {
    context->setTimeout(gloo::kNoTimeout);
    int value = 0;
    const auto buffer = context->createUnboundBuffer(&value, sizeof value);
    buffer->recv(0, 0);
    EXPECT_THAT(errorOf<gloo::IoException>([&] { buffer->waitRecv(0ms); }), HasSubstr("Timed out"));
  });
}

TEST(GlooHabits, ARankHasAPairWithItselfAndItsDeviceHasAClass) {
  namespace tcp = gloo::transport::tcp;
  const auto device = std::dynamic_pointer_cast<tcp::Device>(tcp::CreateDevice("127.0.0.1"));
  ASSERT_NE(device, nullptr);
  const auto wiring = device->createContext(0, 2);
  const auto& own = wiring->createPair(0);
  own->connect(own->address().bytes());
  EXPECT_FALSE(own->isConnected());
}

TEST(GlooHabits, ARankSendsToItself) {
  runThreads(2, Wiring::Shm, [](const Context& context) {
    for (const size_t count : {1, 3000000}) {
      for (const int source : {context->rank, gloo::kAnySource}) {
        std::vector<int> sent(count);
        std::iota(sent.begin(), sent.end(), context->rank);
        std::vector<int> got(count);
        const gloo::Work sending = context->sendAsync(sent.data(), count, context->rank);
        EXPECT_EQ(context->recv(got.data(), count, source).rank, context->rank);
        sending.wait();
        EXPECT_EQ(got, sent);
      }
    }
    context->barrier();
  });
}

}  // namespace
}  // namespace regloo::test
