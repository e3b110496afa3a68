#include "gloo/rendezvous/redis_store.h"

#include <future>
#include <optional>

#include "rendezvous/store/remote_store.h"
#include "rendezvous/store/store_url.h"
#include "tests/rendezvous/store_checks.h"
#include "tests/support/redis_server.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::IoException;
using gloo::StoreUnreachable;
using gloo::rendezvous::RedisStore;

/// A server whose first reply is lost.
struct ForgetfulStore : RemoteStore {
  explicit ForgetfulStore(Bytes held)
      : RemoteStore("test store", "nowhere", 1, kPatience), held(std::move(held)) {}

  bool create(const std::string& /*key*/, const Bytes& /*data*/) override {
    return std::exchange(hasFailed, true) ? false : throw StoreUnreachable("lost");
  }
  std::optional<Bytes> lookUp(const std::string& /*key*/, Want /*want*/,
                              Deadline /*until*/) override {
    return held;
  }
  void replace(const std::string& /*key*/, const Bytes& /*data*/) override {}
  void removeIf(const std::string& /*key*/, const Bytes& /*data*/) override {}

  Bytes held;
  bool hasFailed = false;
};

TEST(RemoteStore, ComparesTheValueAfterALostReply) {
  ForgetfulStore({'a'}).set("key", {'a'});
  expectError<gloo::EnforceNotMet>([] { ForgetfulStore({'b'}).set("key", {'a'}); }, "already set");
}

#if GLOO_USE_REDIS

/// A subclass as Gloo's users write them.
class RawRedis : public RedisStore {
 public:
  using RedisStore::RedisStore;

  long long run(const char* command) {
    const std::unique_ptr<void, void (*)(void*)> reply(redisCommand(redis_, command),
                                                       freeReplyObject);
    EXPECT_NE(static_cast<redisReply*>(reply.get())->type, REDIS_REPLY_ERROR) << command;
    return static_cast<redisReply*>(reply.get())->integer;
  }
};

class RedisStoreTest : public testing::Test {
 protected:
  void SetUp() override { REGLOO_SKIP_WITHOUT_REDIS(); }

  auto open(const std::string& credentials = "", const std::string& database = "") const {
    return openStore("redis://" + credentials + port_.address() + database);
  }

  ReservedPort port_;
  std::optional<RedisServer> server_;
};

TEST_F(RedisStoreTest, HasGloosSurface) {
  expectError<StoreUnreachable>([&] { RedisStore("127.0.0.1", port_.number()); }, "refused");
  server_.emplace(port_, "requirepass word");
  RawRedis store("127.0.0.1", port_.number());
  store.run("AUTH word");
  store.set("a", {'x'});
  EXPECT_TRUE(store.check({"a"}));
  EXPECT_FALSE(store.check({"a", "b"}));
  EXPECT_EQ(store.run("DEL a"), 1);
  EXPECT_NE(store.reusableKeys(), nullptr);
}

TEST_F(RedisStoreTest, GivesKeysAnExpiry) {
  server_.emplace(port_);
  RawRedis plain("127.0.0.1", port_.number());
  plain.set("lasting", {'x'});
  plain.reusableKeys()->replace("record", {'x'});
  open()->set("by-url", {'x'});
  EXPECT_EQ(plain.run("TTL lasting"), -1);
  EXPECT_NEAR(plain.run("TTL record"), 86400, 600);
  EXPECT_NEAR(plain.run("TTL by-url"), 86400, 600);

  RedisStore brief("127.0.0.1", port_.number(), {.expiry = 1ms});
  brief.set("brief", {'x'});
  eventually("the key expires", [&] { return !brief.check({"brief"}); });
}

TEST_F(RedisStoreTest, LogsInAndSelectsAgainAfterEveryCut) {
  server_.emplace(port_, "requirepass word\nuser ann on >p@ss ~* +@all");
  RawRedis admin("127.0.0.1", port_.number(), {.password = "word", .database = 3});
  const auto store = open("ann:p%40ss@", "/3");
  auto waiter = std::async(std::launch::async, [&] { return store->get("key"); });
  EXPECT_FALSE(admin.check({"key"}));
  for (int cut = 0; cut < 3; cut++) {
    eventually("it is back", [&] { return admin.run("CLIENT KILL USER ann") == 1; });
  }
  admin.set("key", {'x'});
  EXPECT_EQ(waiter.get(), Bytes{'x'});
  EXPECT_EQ(open(":word@")->reusableKeys()->peek("key", 0ms), Bytes{});
}

TEST_F(RedisStoreTest, OutlastsAServerThatIsLateOrRestarts) {
  const auto store = open();
  for (int start = 0; start < 2; start++) {
    expectError<StoreUnreachable>([&] { store->reusableKeys()->replace("key", Bytes(1 << 20)); },
                                  port_.address());
    auto writer = std::async(std::launch::async, [&] { store->set("key", {'x'}); });
    server_.emplace(port_);
    writer.get();
    EXPECT_EQ(store->get("key"), Bytes{'x'});
    server_.reset();
  }
  expectError<StoreUnreachable>([&] { store->wait({"key"}, 20ms); }, "Timed out after 20 ms");
}

TEST_F(RedisStoreTest, TakesALackOfReplicasForAnOutage) {
  server_.emplace(port_, "min-replicas-to-write 1");
  const auto store = open();
  expectError<StoreUnreachable>([&] { store->reusableKeys()->replace("key", {'x'}); },
                                "NOREPLICAS");
  RawRedis("127.0.0.1", port_.number()).run("CONFIG SET min-replicas-to-write 0");
  store->set("key", {'x'});
  EXPECT_EQ(store->get("key"), Bytes{'x'});
}

TEST_F(RedisStoreTest, TakesNoLateAnswerForAnother) {
  server_.emplace(port_);
  const auto store = open();
  store->set("a", {'a'});
  store->set("b", {'b'});
  server_->signal(SIGSTOP);
  expectError<StoreUnreachable>([&] { store->reusableKeys()->peek("a", 0ms); }, "did not answer");
  server_->signal(SIGCONT);
  EXPECT_EQ(store->get("b"), Bytes{'b'});
}

TEST_F(RedisStoreTest, FailsForGoodOnBadCredentialsAndHidesThem) {
  const auto expectRefusal = [&](const char* credentials, const char* database, const char* text) {
    const std::string message =
        expectError<IoException>([&] { open(credentials, database)->get("key"); }, text);
    EXPECT_EQ(message.find("hunter"), std::string::npos) << message;
  };
  server_.emplace(port_, "requirepass hunter2");
  expectRefusal("", "", "NOAUTH");
  expectRefusal(":hunter3@", "", "Check the user, password");
  expectRefusal(":hunter2@", "/99", "out of range");
  server_.emplace(port_, "rename-command AUTH \"\"");
  expectRefusal(":hunter2@", "", "unknown command");
}

#else

TEST(RedisStore, SaysThatItIsNotInThisBuild) {
  expectError<gloo::InvalidOperationException>([] { openStore("redis://127.0.0.1"); }, "hiredis");
}

#endif

}  // namespace
}  // namespace regloo::test
