#include "gloo/rendezvous/store.h"

#include <gmock/gmock.h>

#include <atomic>
#include <optional>
#include <thread>

#include "gloo/rendezvous/file_store.h"
#include "gloo/rendezvous/hash_store.h"
#include "gloo/rendezvous/prefix_store.h"
#include "rendezvous/store/store_url.h"
#include "tests/support/redis_server.h"
#include "tests/support/temp_directory.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;
using gloo::rendezvous::FileStore;
using gloo::rendezvous::HashStore;
using gloo::rendezvous::PrefixStore;
using gloo::rendezvous::Store;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;
using Bytes = std::vector<char>;
using Keys = std::vector<std::string>;

Bytes bytesOf(const std::string& text) {
  return {text.begin(), text.end()};
}

/// What every store must do.
class StoreConformance : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string& kind = GetParam();
    if (kind == "Hash") {
      store_ = std::make_shared<HashStore>();
    } else if (kind == "File") {
      store_ = openStore("file://" + directory_.path().string());
    } else if (kind == "Prefix") {
      store_ =
          std::make_shared<PrefixStore>("job/1", std::make_shared<FileStore>(directory_.path()));
    } else if (kind == "Tcp") {
      store_ = openStore("tcp://" + port_.address(), {.isRankZero = true});
    } else {
      REGLOO_SKIP_WITHOUT_REDIS();
      redis_.emplace(port_);
      store_ = openStore("redis://" + port_.address());
    }
    keys_ = store_->reusableKeys();
    ASSERT_NE(keys_, nullptr);
  }

  test::TempDirectory directory_;
  test::ReservedPort port_;
  std::optional<test::RedisServer> redis_;
  std::shared_ptr<Store> store_;
  gloo::ReusableKeys* keys_ = nullptr;
};

INSTANTIATE_TEST_SUITE_P(Stores, StoreConformance,
                         testing::Values("Hash", "File", "Prefix", "Tcp", "Redis"),
                         [](const auto& info) { return info.param; });

TEST_P(StoreConformance, KeepsBinaryValuesOfAnySize) {
  for (const size_t size : {1, 4096, 1000003}) {
    Bytes value(size);
    for (size_t i = 0; i < size; i++) {
      value[i] = static_cast<char>(i % 257);
    }
    store_->set(std::to_string(size), value);
    EXPECT_TRUE(store_->get(std::to_string(size)) == value) << size;
  }
}

TEST_P(StoreConformance, KeepsAwkwardKeysApart) {
  const std::string stem(1000, 'k');
  const Keys keys = {"",         ".",       "..",    "a", "A",
                     "a/b",      "a%2fb",   "a b\n", "é", std::string("a\0b", 3),
                     stem + "1", stem + "2"};
  for (const std::string& key : keys) {
    store_->set(key, bytesOf("=" + key));
  }
  store_->wait(keys);
  for (const std::string& key : keys) {
    EXPECT_EQ(store_->get(key), bytesOf("=" + key));
  }
}

TEST_P(StoreConformance, RejectsASecondSetAndKeepsTheFirst) {
  store_->set("rank0", {'a'});
  EXPECT_THAT([&] { store_->set("rank0", {'b'}); },
              ThrowsMessage<gloo::EnforceNotMet>(HasSubstr("rank0\" is already set")));
  EXPECT_EQ(store_->get("rank0"), Bytes{'a'});
}

TEST_P(StoreConformance, LetsOneOfManyWritersWin) {
  std::atomic<int> losers = 0;
  std::atomic<char> winner = 0;
  std::vector<std::jthread> writers;
  for (char name = 'a'; name <= 'h'; name++) {
    writers.emplace_back([&, name] {
      try {
        store_->set("key", {name});
        winner = name;
      } catch (const gloo::EnforceNotMet&) {
        losers++;
      }
    });
  }
  writers.clear();
  EXPECT_EQ(losers, 7);
  EXPECT_EQ(store_->get("key"), Bytes{winner});
}

TEST_P(StoreConformance, NamesTheMissingKeysOnATimeout) {
  store_->set("present", {});
  const Keys keys = {"first", "present", "last"};
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THAT(
      [&] { store_->wait(keys, 20ms); },
      ThrowsMessage<gloo::IoException>(AllOf(HasSubstr("Timed out after 20 ms"), HasSubstr("first"),
                                             HasSubstr("last"), Not(HasSubstr("present")))));
  EXPECT_TRUE(std::chrono::steady_clock::now() - start >= 20ms);
  EXPECT_THROW(store_->wait_get("first", 1ms), gloo::IoException);
  EXPECT_THAT([&] { store_->wait(Keys(100, "key"), 1ms); },
              ThrowsMessage<gloo::IoException>(HasSubstr("and 84 more")));
}

TEST_P(StoreConformance, WaitsForALateWriter) {
  for (const auto timeout : {gloo::kNoTimeout, 60000ms, std::chrono::milliseconds::max()}) {
    const std::string key = std::to_string(timeout.count());
    const std::jthread writer([&] {
      std::this_thread::sleep_for(10ms);
      store_->set(key, {'x'});
    });
    EXPECT_EQ(store_->wait_get(key, timeout), Bytes{'x'});
  }
}

TEST_P(StoreConformance, WaitsForNoKeysAtOnce) {
  EXPECT_NO_THROW(store_->wait({}, gloo::kNoTimeout));
}

TEST_P(StoreConformance, ReplacesAKeyWhetherOrNotItIsSet) {
  keys_->replace("new", bytesOf("a long value"));
  keys_->replace("new", {'b', '\0'});
  EXPECT_EQ(store_->get("new"), (Bytes{'b', '\0'}));
  EXPECT_THROW(store_->set("new", {'c'}), gloo::EnforceNotMet);
  store_->set("old", {'a'});
  keys_->replace("old", {'b'});
  EXPECT_EQ(keys_->peek("old", 0ms), Bytes{'b'});
}

TEST_P(StoreConformance, PeeksForAsLongAsItIsAskedTo) {
  EXPECT_EQ(keys_->peek("key", 0ms), Bytes{});
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(keys_->peek("key", 20ms), Bytes{});
  EXPECT_TRUE(std::chrono::steady_clock::now() - start >= 20ms);
  const std::jthread writer([&] {
    std::this_thread::sleep_for(10ms);
    keys_->replace("key", {'x'});
  });
  EXPECT_EQ(keys_->peek("key", std::chrono::milliseconds::max()), Bytes{'x'});
}

TEST_P(StoreConformance, RemovesAKeyOnlyIfItHoldsTheValue) {
  keys_->replace("key", {'a', '\0', 'b'});
  keys_->removeIf("key", {'a', '\0', 'c'});
  keys_->removeIf("key", {'a'});
  EXPECT_EQ(keys_->peek("key", 0ms).size(), 3U);
  for (int repeat = 0; repeat < 2; repeat++) {
    keys_->removeIf("key", {'a', '\0', 'b'});
    EXPECT_EQ(keys_->peek("key", 0ms), Bytes{});
  }
  store_->set("key", {'c'});
}

TEST_P(StoreConformance, ShowsAWholeValueWhileItIsReplaced) {
  const Bytes first(50000, 'a');
  const Bytes second(70000, 'b');
  keys_->replace("key", first);
  const std::jthread writer([&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); i++) {
      keys_->replace("key", i % 2 == 0 ? second : first);
    }
  });
  for (int i = 0; i < 50; i++) {
    const Bytes seen = keys_->peek("key", 0ms);
    ASSERT_TRUE(seen == first || seen == second);
  }
}

TEST(HashStore, GetsAMissingKeyAsEmpty) {
  EXPECT_EQ(HashStore().get("absent"), Bytes{});
}

/// The least that a user's store has. It notes the keys that it is given.
class MinimalStore : public Store {
 public:
  void set(const std::string& key, const Bytes& /*data*/) override { note("set", {key}); }
  Bytes get(const std::string& key) override { return bytesOf(note("get", {key})); }
  void wait(const Keys& keys) override { note("wait", keys); }

  Keys calls;

 protected:
  std::string note(const std::string& call, const Keys& keys) {
    return calls.emplace_back(call + " " + gloo::MakeString(keys));
  }
};

class V2Store : public MinimalStore {
 public:
  bool has_v2_support() override { return true; }
  std::vector<Bytes> multi_get(const Keys& keys) override {
    return {bytesOf(note("multi_get", keys))};
  }
  void multi_set(const Keys& keys, const std::vector<Bytes>& /*values*/) override {
    note("multi_set", keys);
  }
  void append(const std::string& key, const Bytes& /*value*/) override { note("append", {key}); }
  int64_t add(const std::string& key, int64_t value) override {
    note("add", {key});
    return value + 1;
  }
};

TEST(Store, FillsInWhatASubclassLeavesOut) {
  MinimalStore store;
  EXPECT_EQ(store.wait_get("a", 1ms), bytesOf("get a"));
  EXPECT_EQ(store.calls, (Keys{"wait a", "get a"}));
  EXPECT_FALSE(store.has_v2_support());
  EXPECT_THROW(store.multi_get({}), gloo::InvalidOperationException);
  EXPECT_THROW(store.multi_set({}, {}), gloo::InvalidOperationException);
  EXPECT_THROW(store.append("a", {}), gloo::InvalidOperationException);
  EXPECT_THROW(store.add("a", 1), gloo::InvalidOperationException);
}

TEST(PrefixStore, ForwardsEveryCallToABorrowedStore) {
  V2Store inner;
  PrefixStore store("p", inner);
  store.set("a", {});
  store.wait({"a", "b"});
  store.wait({"c"}, 1ms);
  store.multi_set({"a", "b"}, {{}, {}});
  store.append("a", {});
  EXPECT_EQ(store.add("n", 4), 5);
  EXPECT_EQ(inner.calls, (Keys{"set p/a", "wait p/a p/b", "wait p/c", "multi_set p/a p/b",
                               "append p/a", "add p/n"}));
  EXPECT_TRUE(store.has_v2_support());
  EXPECT_EQ(store.get("a"), bytesOf("get p/a"));
  EXPECT_EQ(store.multi_get({"a", "b"}).at(0), bytesOf("multi_get p/a p/b"));
}

TEST(PrefixStore, RejectsANullStore) {
  EXPECT_THROW(PrefixStore("p", nullptr), gloo::EnforceNotMet);
}

}  // namespace
}  // namespace regloo
