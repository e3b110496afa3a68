#include "rendezvous/launcher/private_directory.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "tests/support/ranks.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {
namespace {

namespace fs = std::filesystem;

class PrivateDirectories : public testing::Test {
 protected:
  void expectRefused(const char* reason) {
    EXPECT_THAT(errorOf<gloo::IoException>([&] { const PrivateDirectory directory(path_); }),
                testing::HasSubstr(reason));
    EXPECT_TRUE(fs::exists(path_));
  }

  TempDirectory parent_;
  fs::path path_ = parent_.path() / "private";
};

TEST_F(PrivateDirectories, TheLastToLeaveRemovesItIfItIsEmpty) {
  {
    const PrivateDirectory stays(path_);
    { const PrivateDirectory leaves(path_); }
    EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_all);
  }
  EXPECT_FALSE(fs::exists(path_));
  {
    const PrivateDirectory directory(path_);
    std::ofstream(path_ / "file") << "kept";
  }
  EXPECT_TRUE(fs::exists(path_ / "file"));
}

TEST_F(PrivateDirectories, NoneVanishesUnderThoseWhoComeAndGo) {
  onThreads(4, [&](int /*thread*/) {
    for (int round = 0; round < 300; round++) {
      const PrivateDirectory directory(path_);
      ASSERT_TRUE(fs::exists(path_));
    }
  });
  EXPECT_FALSE(fs::exists(path_));
}

TEST_F(PrivateDirectories, ALinkOrAnOpenDirectoryIsRefused) {
  fs::create_directory_symlink(parent_.path(), path_);
  expectRefused("TMPDIR");
  fs::remove(path_);
  fs::create_directory(path_);
  fs::permissions(path_, fs::perms::all);
  expectRefused("other users have access");
}

TEST_F(PrivateDirectories, AnotherUsersIsRefused) {
  fs::create_directory(path_);
  if (::chown(path_.c_str(), ::geteuid() + 1, -1) != 0) {
    GTEST_SKIP() << "giving a directory away needs privilege";
  }
  expectRefused("belongs to user");
}

}  // namespace
}  // namespace regloo::test
