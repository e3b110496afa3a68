#include "gloo/rendezvous/redis_store.h"

#include <algorithm>
#include <mutex>

#include "rendezvous/store/redis_connection.h"
#include "rendezvous/store/remote_store.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {
namespace {

using regloo::Clock;
using regloo::Deadline;
using regloo::RedisConnection;
using Reply = RedisConnection::Reply;
using Words = std::initializer_list<std::string_view>;

constexpr std::string_view kRemoveIfEqual =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";

/// The errors of a server that is starting, busy or failing over.
bool willPass(std::string_view error) {
  const Words starts = {"LOADING",    "BUSY ",    "MASTERDOWN",
                        "NOREPLICAS", "READONLY", "ERR max number of clients"};
  return std::ranges::any_of(starts, [&](auto start) { return error.starts_with(start); });
}

std::string_view viewOf(const std::vector<char>& data) {
  return {data.data(), data.size()};
}

RedisOptions withoutExpiry() {
  RedisOptions options;
  options.expiry = kNoTimeout;
  return options;
}

}  // namespace

class RedisStore::Client final : public regloo::RemoteStore {
 public:
  Client(const std::string& host, int port, const RedisOptions& options, redisContext*& exposed)
      : RemoteStore("Redis store", host, port, options.timeout),
        options_(options),
        exposed_(exposed) {
    RedisConnection::checkAvailable();
    if (options.expiry.count() < 0 || options.database < 0) {
      regloo::throwBadArgument("The expiry and database of a Redis store must not be negative.");
    }
  }

  void connect(Deadline deadline) {
    auto fresh = std::make_unique<RedisConnection>(server_);
    if (!options_.user.empty()) {
      callOn(*fresh, {"AUTH", options_.user, options_.password}, deadline);
    } else if (!options_.password.empty()) {
      callOn(*fresh, {"AUTH", options_.password}, deadline);
    }
    if (options_.database != 0) {
      callOn(*fresh, {"SELECT", std::to_string(options_.database)}, deadline);
    }
    // The old one goes only now, so that a subclass never holds a dangling context.
    connection_ = std::move(fresh);
    exposed_ = connection_->context();
  }

  void replace(const std::string& key, const Bytes& data) override {
    call({"SET", key, viewOf(data), "PX", expiry()});
  }

  void removeIf(const std::string& key, const Bytes& data) override {
    call({"EVAL", kRemoveIfEqual, "1", key, viewOf(data)});
  }

 private:
  bool create(const std::string& key, const Bytes& data) override {
    const Reply reply = options_.expiry == kNoTimeout
                            ? call({"SET", key, viewOf(data), "NX"})
                            : call({"SET", key, viewOf(data), "NX", "PX", expiry()});
    return reply.kind != Reply::Kind::Nil;
  }

  // No Redis command waits for a key, so the caller polls.
  std::optional<Bytes> lookUp(const std::string& key, Want want, Deadline /*until*/) override {
    const Reply reply = call({want == Want::Value ? "GET" : "EXISTS", key});
    if (reply.kind != Reply::Kind::Text && reply.integer == 0) {
      return std::nullopt;
    }
    return Bytes(reply.text.begin(), reply.text.end());
  }

  std::string expiry() const {
    return std::to_string(
        (options_.expiry == kNoTimeout ? RedisOptions() : options_).expiry.count());
  }

  Reply call(Words words) {
    const std::lock_guard lock(mutex_);
    const Deadline deadline = Clock::now() + regloo::kAttemptTime;
    if (!connection_ || !connection_->isUsable()) {
      connect(deadline);
    }
    return callOn(*connection_, words, deadline);
  }

  Reply callOn(RedisConnection& connection, Words words, Deadline deadline) {
    Reply reply = connection.call(words, deadline);
    if (reply.kind != Reply::Kind::Error) {
      return reply;
    }
    // Redis repeats the arguments of a command that it does not know, and they may be secret.
    std::string error = reply.text.substr(0, reply.text.find(", with args"));
    if (error.ends_with('.')) {
      error.pop_back();
    }
    if (willPass(error)) {
      server_.forget();
      connection.fail(error);
    }
    const std::string_view command = *words.begin();
    const bool aboutAccess = command == "AUTH" || command == "SELECT" ||
                             error.starts_with("NOAUTH") || error.starts_with("NOPERM");
    throw IoException(MakeString(
        "The command ", command, " was refused by ", server_.description(), ": ", error, ". ",
        aboutAccess ? "Check the user, password and database, as in redis://USER:PASSWORD@HOST/0."
                    : "It needs one writable server, not a cluster, with memory to spare."));
  }

  const RedisOptions options_;
  redisContext*& exposed_;
  std::mutex mutex_;
  std::unique_ptr<RedisConnection> connection_;
};

RedisStore::RedisStore(const std::string& host, int port)
    : RedisStore(host, port, withoutExpiry()) {
  client_->connect(Clock::now() + regloo::kAttemptTime);
}

RedisStore::RedisStore(const std::string& host, int port, const RedisOptions& options)
    : client_(std::make_unique<Client>(host, port, options, redis_)) {}

RedisStore::~RedisStore() = default;

void RedisStore::set(const std::string& key, const std::vector<char>& data) {
  client_->set(key, data);
}

std::vector<char> RedisStore::get(const std::string& key) {
  return client_->get(key);
}

bool RedisStore::check(const std::vector<std::string>& keys) {
  return client_->check(keys);
}

void RedisStore::wait(const std::vector<std::string>& keys) {
  client_->wait(keys);
}

void RedisStore::wait(const std::vector<std::string>& keys,
                      const std::chrono::milliseconds& timeout) {
  client_->wait(keys, timeout);
}

ReusableKeys* RedisStore::reusableKeys() {
  return client_.get();
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
