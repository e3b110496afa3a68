// The interface for C.

#include <gmock/gmock.h>

#include <numeric>

#include "c/regloo.h"
#include "tests/support/ranks.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Ints = std::vector<int32_t>;
using Handle = std::unique_ptr<regloo_context, decltype(&regloo_context_free)>;

#define EXPECT_OK(call) EXPECT_EQ(call, REGLOO_OK) << regloo_error_message()

regloo_options defaults() {
  regloo_options options{};
  options.struct_size = sizeof options;
  return options;
}

void onRanks(int size, const std::function<void(regloo_context*, int)>& body) {
  const TempDirectory directory;
  const std::string store = "file://" + directory.path().string();
  onThreads(size, [&](int rank) {
    const regloo_connect_options options{sizeof options, rank, size, store.c_str(), "shm", "c", 0};
    regloo_context* context = nullptr;
    ASSERT_EQ(regloo_connect(&options, &context), REGLOO_OK) << regloo_error_message();
    const Handle owner(context, &regloo_context_free);
    body(context, rank);
  });
}

TEST(C, EveryCollective) {
  onRanks(2, [](regloo_context* world, int rank) {
    const Ints in{rank + 1, rank + 3, rank + 5, rank + 7};
    const std::array<size_t, 2> counts{1, 3};
    const auto expect = [&](const Ints& first, const Ints& second, auto call) {
      Ints out(8);
      EXPECT_OK(call(in.data(), out.data()));
      std::erase(out, 0);
      EXPECT_EQ(out, rank == 0 ? first : second);
    };
    constexpr regloo_type kInt = REGLOO_INT32;
    expect({2, 4}, {2, 4}, [&](auto* from, auto* to) {
      return regloo_allreduce(world, from, to, 2, kInt, REGLOO_MAX, nullptr, nullptr);
    });
    expect({}, {3}, [&](auto* from, auto* to) {
      return regloo_reduce(world, from, to, 1, kInt, REGLOO_SUM, 1, nullptr, nullptr);
    });
    expect({3, 7}, {11, 15}, [&](auto* from, auto* to) {
      return regloo_reduce_scatter(world, from, to, 2, kInt, REGLOO_SUM, nullptr, nullptr);
    });
    expect({3}, {7, 11, 15}, [&](auto* from, auto* to) {
      return regloo_reduce_scatterv(world, from, to, counts.data(), kInt, REGLOO_SUM, nullptr,
                                    nullptr);
    });
    expect({2}, {2}, [&](auto* from, auto* to) {
      *to = *from;
      return regloo_broadcast(world, to, 1, kInt, 1, nullptr, nullptr);
    });
    expect({1, 2}, {1, 2}, [&](auto* from, auto* to) {
      return regloo_allgather(world, from, to, 1, kInt, nullptr, nullptr);
    });
    expect({1, 2, 4, 6}, {1, 2, 4, 6}, [&](auto* from, auto* to) {
      return regloo_allgatherv(world, from, to, counts.data(), kInt, nullptr, nullptr);
    });
    expect({}, {1, 2}, [&](auto* from, auto* to) {
      return regloo_gather(world, from, to, 1, kInt, 1, nullptr, nullptr);
    });
    expect({1, 2, 4, 6}, {}, [&](auto* from, auto* to) {
      return regloo_gatherv(world, from, counts[rank], to, counts.data(), kInt, 0, nullptr,
                            nullptr);
    });
    expect({2}, {4}, [&](auto* from, auto* to) {
      return regloo_scatter(world, from, to, 1, kInt, 1, nullptr, nullptr);
    });
    expect({1, 2}, {3, 4}, [&](auto* from, auto* to) {
      return regloo_alltoall(world, from, to, 1, kInt, nullptr, nullptr);
    });
    const std::array<size_t, 2> received{counts[rank], counts[rank]};
    expect({1, 2}, {3, 5, 7, 4, 6, 8}, [&](auto* from, auto* to) {
      return regloo_alltoallv(world, from, counts.data(), to, received.data(), kInt, nullptr,
                              nullptr);
    });
    EXPECT_OK(regloo_barrier(world, nullptr, nullptr));
  });
}

TEST(C, MessagesWorkAndSharedMemory) {
  onRanks(2, [](regloo_context* world, int rank) {
    regloo_options options = defaults();
    options.tag = 1ULL << 40;
    regloo_buffer* buffer = nullptr;
    EXPECT_OK(regloo_allocate(world, 16, nullptr, &buffer));
    auto* const values = static_cast<int32_t*>(regloo_buffer_data(buffer));
    regloo_work* work = nullptr;
    EXPECT_OK(regloo_recv(world, values, 4, REGLOO_INT32, REGLOO_ANY_SOURCE, &options, &work));
    int finished = 1;
    EXPECT_OK(regloo_work_test(work, 0, &finished));
    EXPECT_EQ(finished, 0);
    EXPECT_OK(regloo_barrier(world, nullptr, nullptr));
    EXPECT_OK(regloo_send(world, &rank, 1, REGLOO_INT32, 1 - rank, &options, nullptr));
    EXPECT_OK(regloo_work_test(work, REGLOO_NO_TIMEOUT, &finished));
    EXPECT_EQ(finished, 1);
    int source = -1;
    size_t bytes = 0;
    EXPECT_OK(regloo_work_received(work, &source, &bytes));
    EXPECT_EQ(std::tuple(source, bytes, values[0]), std::tuple(1 - rank, 4U, 1 - rank));
    regloo_work_free(work);
    regloo_buffer_free(buffer);
  });
}

TEST(C, AFunctionOfTheProgramsReduces) {
  onRanks(2, [](regloo_context* world, int rank) {
    int bonus = 100;
    regloo_options options = defaults();
    options.user_data = &bonus;
    options.reduce = [](void* out, const void* left, const void* right, size_t /*count*/,
                        void* data) {
      *static_cast<int*>(out) = *static_cast<const int*>(left) + *static_cast<const int*>(right) +
                                *static_cast<int*>(data);
    };
    EXPECT_OK(
        regloo_allreduce(world, &rank, &rank, 1, REGLOO_INT32, REGLOO_CUSTOM, &options, nullptr));
    EXPECT_EQ(rank, 101);
  });
}

TEST(C, AFailureHasACodeAMessageAndCulprits) {
  onRanks(3, [](regloo_context* world, int rank) {
    if (rank == 2) {
      EXPECT_OK(regloo_abort(world, "it is leaving"));
      return;
    }
    EXPECT_EQ(regloo_barrier(world, nullptr, nullptr), REGLOO_ABORTED);
    EXPECT_THAT(regloo_error_message(), HasSubstr("it is leaving"));
    const int* ranks = nullptr;
    const size_t count = regloo_error_ranks(&ranks);
    EXPECT_THAT(std::vector(ranks, ranks + count), ElementsAre(2));

    regloo_context* rest = nullptr;
    EXPECT_OK(regloo_shrink(world, &rest));
    const Handle owner(rest, &regloo_context_free);
    EXPECT_EQ(regloo_size(rest), 2);
    EXPECT_EQ(regloo_parent_ranks(rest)[regloo_rank(rest)], rank);
    regloo_context* part = world;
    EXPECT_OK(regloo_split(rest, rank - 1, 0, &part));
    EXPECT_EQ(regloo_size(part), rank == 0 ? -1 : 1);
    regloo_context_free(part);
  });
}

TEST(C, OptionsOfOlderAndNewerProgramsWork) {
  onRanks(1, [](regloo_context* world, int /*rank*/) {
    struct {
      regloo_options known = defaults();
      int64_t later = 0;
    } options;
    options.known.algorithm = "no such";
    options.known.struct_size = offsetof(regloo_options, algorithm);
    EXPECT_OK(regloo_barrier(world, &options.known, nullptr));
    options.known.algorithm = nullptr;
    options.known.struct_size = sizeof options;
    EXPECT_OK(regloo_barrier(world, &options.known, nullptr));
    options.later = 1;
    EXPECT_EQ(regloo_barrier(world, &options.known, nullptr), REGLOO_BAD_ARGUMENT);
    EXPECT_THAT(regloo_error_message(), HasSubstr("Upgrade the library"));
  });
}

TEST(C, BadArgumentsAreRefusedByName) {
  onRanks(1, [](regloo_context* world, int value) {
    const auto expectRefusal = [](regloo_status status, const char* text) {
      EXPECT_EQ(status, REGLOO_BAD_ARGUMENT);
      EXPECT_THAT(regloo_error_message(), HasSubstr(text));
    };
    const regloo_options unsized{};
    expectRefusal(regloo_barrier(world, &unsized, nullptr), "struct_size");
    expectRefusal(regloo_barrier(nullptr, nullptr, nullptr), "`context` is null");
    expectRefusal(regloo_broadcast(world, &value, 1, 268, 0, nullptr, nullptr), "type is 268");
    expectRefusal(regloo_allgatherv(world, &value, &value, nullptr, REGLOO_INT32, nullptr, nullptr),
                  "counts is null");
    expectRefusal(regloo_work_wait(nullptr), "`work` is null");
    EXPECT_OK(regloo_barrier(world, nullptr, nullptr));
  });
}

TEST(C, ANewcomerJoins) {
  const TempDirectory directory;
  const std::string store = "file://" + directory.path().string();
  onThreads(2, [&](int thread) {
    const regloo_connect_options options{sizeof options, 0, 1, store.c_str(), "shm", "c", 0};
    regloo_context* first = nullptr;
    EXPECT_OK((thread == 0 ? regloo_connect : regloo_join)(&options, &first));
    const Handle firstOwner(first, &regloo_context_free);
    regloo_context* grown = nullptr;
    if (thread == 0) {
      EXPECT_OK(regloo_grow(first, 1, &grown));
    }
    const Handle grownOwner(grown, &regloo_context_free);
    regloo_context* const world = thread == 0 ? grown : first;
    EXPECT_EQ(regloo_parent_ranks(world)[1], -1);
    regloo_context* same = nullptr;
    EXPECT_OK(regloo_grow(world, REGLOO_THOSE_WAITING, &same));
    EXPECT_EQ(regloo_size(same), 2);
    regloo_context_free(same);
  });
}

}  // namespace
}  // namespace regloo::test
