#include "gloo/rendezvous/file_store.h"

#include <dirent.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <optional>
#include <set>

#include "rendezvous/store/store_url.h"
#include "tests/support/eventually.h"
#include "tests/support/temp_directory.h"

namespace {

struct LinkFault {
  int error;
  bool linkIsMade;
};
std::optional<LinkFault> linkFault;

// An NFS client that has found a name missing says so until the directory is opened again.
std::set<std::string> cachedMisses;
int missError = ENOENT;
int refreshesIgnored = 0;
// Mounted with nocto, it says so until it makes a file there itself.
bool nocto = false;

bool seemsMissing(const char* path) {
  errno = missError;
  return cachedMisses.contains(path);
}

}  // namespace

// The linker's --wrap chooses these names.
extern "C" int __real_link(const char* from, const char* to);
extern "C" int __wrap_link(const char* from, const char* to) {
  if (!linkFault) {
    return __real_link(from, to);
  }
  if (linkFault->linkIsMade) {
    __real_link(from, to);
  }
  errno = linkFault->error;
  return -1;
}

extern "C" int __real_stat(const char* path, struct stat* status);
extern "C" int __wrap_stat(const char* path, struct stat* status) {
  return seemsMissing(path) ? -1 : __real_stat(path, status);
}

extern "C" FILE* __real_fopen(const char* path, const char* mode);
extern "C" FILE* __wrap_fopen(const char* path, const char* mode) {
  if (nocto && mode[0] == 'w') {
    cachedMisses.clear();
  }
  return seemsMissing(path) ? nullptr : __real_fopen(path, mode);
}

extern "C" DIR* __real_opendir(const char* path);
extern "C" DIR* __wrap_opendir(const char* path) {
  if (refreshesIgnored > 0) {
    refreshesIgnored--;
  } else if (!nocto && !cachedMisses.empty()) {
    cachedMisses.clear();
  }
  return __real_opendir(path);
}

namespace regloo {
namespace {

namespace fs = std::filesystem;
using gloo::EnforceNotMet;
using gloo::IoException;
using gloo::rendezvous::FileStore;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Bytes = std::vector<char>;

/// Runs `body(rank)` in that many processes, and counts those in which it returned true.
int countSuccesses(int processes, const std::function<bool(int)>& body) {
  std::vector<pid_t> children;
  for (int rank = 0; rank < processes; rank++) {
    const pid_t child = ::fork();
    if (child == 0) {
      try {
        std::_Exit(body(rank) ? 0 : 1);
      } catch (const std::exception&) {
        std::_Exit(1);
      }
    }
    children.push_back(child);
  }
  int successes = 0;
  for (const pid_t child : children) {
    int status = -1;
    successes += child > 0 && ::waitpid(child, &status, 0) == child && status == 0 ? 1 : 0;
  }
  return successes;
}

class FileStoreTest : public testing::Test {
 protected:
  ~FileStoreTest() override {
    linkFault.reset();
    nocto = false;
  }

  std::vector<std::string> files() const {
    std::vector<std::string> paths;
    for (const auto& entry : fs::directory_iterator(path_)) {
      paths.push_back(entry.path());
    }
    return paths;
  }

  test::TempDirectory directory_;
  const std::string path_ = directory_.path();
  FileStore store_{path_};
};

TEST_F(FileStoreTest, ProcessesSeeEachOthersValuesWhole) {
  constexpr int kSize = 6;
  const auto valueOf = [](int rank) { return Bytes(1 << 20, static_cast<char>(rank)); };
  const auto exchange = [&](int rank) {
    FileStore store(path_);
    store.set(std::to_string(rank), valueOf(rank));
    bool allRight = true;
    for (int peer = 0; peer < kSize; peer++) {
      allRight = allRight && store.get(std::to_string(peer)) == valueOf(peer);
    }
    return allRight;
  };
  EXPECT_EQ(countSuccesses(kSize, exchange), kSize);
  EXPECT_EQ(files().size(), size_t{kSize});
}

TEST_F(FileStoreTest, OneProcessWinsAKey) {
  const auto claim = [&](int rank) {
    store_.set("key", {static_cast<char>(rank)});
    return true;
  };
  EXPECT_EQ(countSuccesses(6, claim), 1);
  EXPECT_EQ(files().size(), 1U);
}

TEST_F(FileStoreTest, ListsOnlyItsOwnFiles) {
  store_.set("../a", {'x'});
  const auto own = files();
  ASSERT_EQ(own.size(), 1U);
  FileStore(path_).set("b", {'x'});
  EXPECT_THROW(store_.set("b", {'y'}), EnforceNotMet);
  EXPECT_EQ(store_.getAllKeyFilePaths(), own);
}

TEST_F(FileStoreTest, RejectsAnEmptyValueOnGet) {
  store_.set("flag", {});
  EXPECT_THROW(store_.get("flag"), EnforceNotMet);
}

TEST_F(FileStoreTest, NeedsADirectory) {
  std::ofstream(path_ + "/file") << "text";
  EXPECT_THAT([&] { FileStore{path_ + "/absent"}.wait({}); },
              ThrowsMessage<EnforceNotMet>(AllOf(HasSubstr("/absent"), HasSubstr("No such file"))));
  EXPECT_THAT([&] { FileStore{path_ + "/file"}.wait({}); },
              ThrowsMessage<EnforceNotMet>(HasSubstr("Not a directory")));
  EXPECT_THROW(FileStore{""}, EnforceNotMet);
}

TEST_F(FileStoreTest, FailsAtOnceIfTheDirectoryGoes) {
  fs::remove(path_);
  const auto namesTheCause =
      ThrowsMessage<IoException>(AllOf(HasSubstr(path_), HasSubstr("No such file")));
  EXPECT_THAT([&] { store_.wait({"key"}, gloo::kNoTimeout); }, namesTheCause);
  EXPECT_THROW(store_.get("key"), IoException);
  EXPECT_THROW(store_.set("key", {'x'}), IoException);
}

TEST_F(FileStoreTest, PublishesNothingIfAWriteFails) {
  const auto overflow = [&](int /*rank*/) {
    const rlimit tenBytes = {10, 10};
    ::setrlimit(RLIMIT_FSIZE, &tenBytes);
    std::signal(SIGXFSZ, SIG_IGN);
    try {
      store_.set("key", Bytes(100));
      return false;
    } catch (const IoException& error) {
      return testing::Value(error.what(), HasSubstr("File too large"));
    }
  };
  EXPECT_EQ(countSuccesses(1, overflow), 1);
  EXPECT_TRUE(files().empty());
}

TEST_F(FileStoreTest, SurvivesALostReplyAndAFileSystemWithoutHardLinks) {
  for (const LinkFault fault : {LinkFault{EEXIST, true}, LinkFault{EPERM, false}}) {
    linkFault = fault;
    const std::string key = std::to_string(fault.error);
    store_.set(key, {'a'});
    EXPECT_THROW(store_.set(key, {'b'}), EnforceNotMet);
    EXPECT_EQ(store_.get(key), Bytes{'a'});
  }
  EXPECT_EQ(files().size(), 2U);
}

TEST_F(FileStoreTest, ReportsALinkThatFails) {
  linkFault = {ENOSPC, false};
  EXPECT_THAT([&] { store_.set("key", {'a'}); },
              ThrowsMessage<IoException>(HasSubstr("No space left")));
  EXPECT_TRUE(files().empty());
}

TEST_F(FileStoreTest, OpensByUrl) {
  openStore("file://" + path_)->set("key", {'x'});
  EXPECT_EQ(store_.get("key"), Bytes{'x'});
}

TEST_F(FileStoreTest, SeesFilesOnNfsThatChecksNothingAtOpen) {
  nocto = true;
  cachedMisses = {path_ + "/key-a"};
  std::ofstream(path_ + "/key-a") << 'x';
  store_.wait({"a"}, test::kPatience);
  EXPECT_EQ(files().size(), 1U);
}

TEST_F(FileStoreTest, SeesFilesThatAppearLateAsOnNfs) {
  using namespace std::chrono_literals;
  gloo::ReusableKeys& keys = *store_.reusableKeys();
  const auto writtenAfterAMiss = [&](const std::string& key) {
    const std::string path = path_ + "/key-" + key;
    cachedMisses = {path};
    std::ofstream(path) << 'x';
    struct stat status {};
    EXPECT_NE(::stat(path.c_str(), &status), 0);
    return key;
  };
  store_.wait({writtenAfterAMiss("a")}, test::kPatience);
  EXPECT_EQ(store_.get(writtenAfterAMiss("b")), Bytes{'x'});
  EXPECT_EQ(keys.peek(writtenAfterAMiss("c"), 0ms), Bytes{'x'});

  // Even a refreshed client may be behind, or hold a handle to a file that was replaced.
  for (const int error : {ENOENT, ESTALE}) {
    missError = error;
    refreshesIgnored = 3;
    store_.wait({writtenAfterAMiss("d")}, test::kPatience);
    refreshesIgnored = 3;
    EXPECT_EQ(keys.peek(writtenAfterAMiss("e"), test::kPatience), Bytes{'x'});
    EXPECT_EQ(refreshesIgnored, 0);
  }
}

}  // namespace
}  // namespace regloo
