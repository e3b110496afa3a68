#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/config.h"
#include "gloo/rendezvous/store.h"

// Subclasses that use `redis_` expect hiredis to come with this header. Nothing else needs it.
#if GLOO_USE_REDIS && !defined(HIREDIS_NESTED_INCLUDE) && __has_include(<hiredis.h>)
#include <hiredis.h>
#elif GLOO_USE_REDIS && __has_include(<hiredis/hiredis.h>)
#include <hiredis/hiredis.h>
#else
struct redisContext;
#endif

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

struct RedisOptions {
  std::string user{};  ///< Needs Redis 6.
  std::string password{};
  int database = 0;
  /// How long `set`, `get`, `check` and the untimed `wait` keep trying; may be kNoTimeout.
  std::chrono::milliseconds timeout = regloo_api::defaultTimeout();
  /// When keys expire. With kNoTimeout, those of `set` never do, and start-up's do after a day.
  std::chrono::milliseconds expiry = std::chrono::hours(24);
};

/// A store in a Redis server. It connects again when the connection is lost. Thread-safe. Unless
/// GLOO_USE_REDIS is 1, the constructors throw InvalidOperationException.
class GLOO_API RedisStore : public Store {
 public:
  /// Connects now, or throws IoException within 2 s. The keys of `set` never expire.
  explicit RedisStore(const std::string& host, int port = 6379);
  /// Connects on first use.
  RedisStore(const std::string& host, int port, const RedisOptions& options);
  ~RedisStore() override;

  void set(const std::string& key, const std::vector<char>& data) override;

  /// Waits for the key, up to the timeout of the options.
  std::vector<char> get(const std::string& key) override;

  /// Whether all the keys are set now.
  bool check(const std::vector<std::string>& keys);

  void wait(const std::vector<std::string>& keys) override;
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override;

  /// Subclasses have them too.
  ReusableKeys* reusableKeys() override;

 protected:
  /// The latest connection, or null before the first. Any call may replace it, so use it only
  /// while no other thread uses the store. An AUTH or SELECT sent through it is not repeated.
  redisContext* redis_ = nullptr;

 private:
  class Client;
  std::unique_ptr<Client> client_;
};

}  // namespace rendezvous
GLOO_NAMESPACE_END
