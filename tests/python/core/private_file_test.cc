#include "python/core/private_file.h"

#include <gmock/gmock.h>

#include <fstream>

#include "tests/support/ranks.h"
#include "tests/support/temp_directory.h"

namespace regloo::python {
namespace {

namespace fs = std::filesystem;

constexpr auto kPrivate = fs::perms::owner_read | fs::perms::owner_write;

TEST(PrivateFile, AMissingFileIsCreatedPrivate) {
  const test::TempDirectory folder;
  makePrivate(folder.path() / "store", 0);
  EXPECT_EQ(fs::status(folder.path() / "store").permissions(), kPrivate);
}

TEST(PrivateFile, AnotherKeepsItsContents) {
  const test::TempDirectory folder;
  const fs::path path = folder.path() / "store";
  std::ofstream(path) << "values";
  fs::permissions(path, kPrivate | fs::perms::group_write | fs::perms::others_read);
  makePrivate(path, 0);
  EXPECT_EQ(fs::status(path).permissions(), kPrivate);
  EXPECT_EQ(fs::file_size(path), 6);
}

TEST(PrivateFile, AFailureNamesTheFile) {
  const test::TempDirectory folder;
  const std::string path = folder.path() / "missing" / "store";
  EXPECT_THAT(test::errorOf<gloo::IoException>([&] { makePrivate(path, 0); }),
              testing::HasSubstr(path + ", which is to hold its key: No such file"));
}

}  // namespace
}  // namespace regloo::python
