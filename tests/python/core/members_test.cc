#include "python/core/members.h"

#include <gmock/gmock.h>

#include "tests/support/ranks.h"

namespace regloo::python {
namespace {

using testing::HasSubstr;

TEST(Members, EveryRankLearnsThatOneHasOthers) {
  test::runThreads(3, test::Wiring::Shm, [](const test::Context& context) {
    requireSameMembers(*context, {2, 4, 6});
    const bool odd = context->rank == 2;
    const Members members{2, odd ? 5 : 4, 6};
    EXPECT_THAT(test::errorOf<gloo::IoException>([&] { requireSameMembers(*context, members); }),
                HasSubstr(odd ? "gave [2, 5, 6], but another has rank 4 in the place of rank 5"
                              : "gave [2, 4, 6], but another has rank 5 in the place of rank 4"));
  });
}

}  // namespace
}  // namespace regloo::python
