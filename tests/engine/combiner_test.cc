#include "engine/combiner.h"

#include <deque>
#include <list>

#include "api/completions.h"
#include "api/transport_context.h"
#include "tests/engine/sums.h"

namespace regloo::test {
namespace {

/// Like a device's stream: does its work in order, and only some time after it was asked.
class DeferredCombiner final : public Combiner {
 public:
  explicit DeferredCombiner(const gloo::Call& call) { host_.prepare(call); }

  void combine(char* destination, std::span<const char* const> sources, size_t bytes) override {
    Job job{destination, bytes, {sources.begin(), sources.end()}};
    // A link's memory must be read now. What an earlier job has yet to write must be read later.
    for (const char*& source : job.sources) {
      if (!isPending(source, bytes)) {
        source = job.copies.emplace_back(source, source + bytes).data();
      }
    }
    jobs_.push_back(std::move(job));
  }

  void divide(char* data, size_t bytes, int divisor) override {
    jobs_.push_back({data, bytes, {}, divisor});
  }

  bool finished() override {
    if (!jobs_.empty() && ++polls_ % 7 == 0) {
      const Job& job = jobs_.front();
      if (job.sources.empty()) {
        host_.divide(job.destination, job.bytes, job.divisor);
      } else {
        host_.combine(job.destination, job.sources, job.bytes);
      }
      jobs_.pop_front();
    }
    return jobs_.empty();
  }

  bool idle() const { return jobs_.empty(); }

 private:
  struct Job {
    char* destination;
    size_t bytes;
    std::vector<const char*> sources;
    int divisor = 1;
    std::list<std::vector<char>> copies{};
  };

  bool isPending(const char* source, size_t bytes) const {
    return std::ranges::any_of(jobs_, [&](const Job& job) {
      return source < job.destination + job.bytes && job.destination < source + bytes;
    });
  }

  HostCombiner host_;
  std::deque<Job> jobs_;
  size_t polls_ = 0;
};

using AsynchronousSteps = WiringTest;

TEST_P(AsynchronousSteps, NothingIsSentOrReturnedBeforeItIsFormed) {
  runThreads(3, GetParam(), [](const Context& context) {
    Communicator& communicator = gloo::detail::ContextAccess::communicator(*context);
    for (const auto algorithm : algorithmsFor(gloo::CollectiveKind::Allreduce)) {
      for (const size_t count : {1, 70001}) {
        std::vector<uint32_t> data = termsOf(context->rank, count);
        std::vector<uint32_t> expected = totalsOf(context->size, count);
        for (uint32_t& total : expected) {
          total /= context->size;
        }
        gloo::Call call = sumOf(data, algorithm);
        call.op = gloo::Op::Avg;
        DeferredCombiner combiner(call);
        communicator.await([&](Listener& listener) {
          communicator.group().start(call, context->getTimeout(), listener, &combiner);
        });
        EXPECT_TRUE(combiner.idle());
        EXPECT_TRUE(data == expected) << toString(algorithm) << " of " << count;
      }
    }
  });
}

TEST_P(AsynchronousSteps, AFailedCallWaitsForWorkUnderWay) {
  runThreads(1, GetParam(), [](const Context& context) {
    Communicator& communicator = gloo::detail::ContextAccess::communicator(*context);
    std::vector<uint32_t> data = termsOf(0, 1000);
    gloo::Call call = sumOf(data, gloo::AlgorithmKind::Auto);
    call.op = gloo::Op::Avg;
    DeferredCombiner combiner(call);
    Completions completions;
    const auto turn = communicator.turn();
    communicator.group().start(call, context->getTimeout(), completions, &combiner);
    turn.board().pass();
    ASSERT_FALSE(combiner.idle());
    communicator.group().close();
    EXPECT_TRUE(combiner.idle());
    EXPECT_THROW(completions.take(), gloo::IoException);
  });
}

REGLOO_ON_EVERY_WIRING(AsynchronousSteps);

}  // namespace
}  // namespace regloo::test
