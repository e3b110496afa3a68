#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "gloo/rendezvous/redis_store.h"
#include "rendezvous/store/store_connection.h"

namespace regloo {

/// One connection to Redis. hiredis encodes and decodes, but does not touch the socket: its own
/// I/O raises SIGPIPE, has no deadline and, in older versions, is inherited by other programs.
class RedisConnection {
 public:
  struct Reply {
    enum class Kind { Nil, Integer, Text, Error };
    Kind kind;
    std::string text{};
    long long integer = 0;
  };

  /// Throws gloo::InvalidOperationException if this build has no hiredis.
  static void checkAvailable();

  explicit RedisConnection(ServerName& server);

  redisContext* context() const { return context_.get(); }
  bool isUsable() const;
  [[noreturn]] void fail(const std::string& cause) const { connection_.fail(cause); }

  Reply call(std::initializer_list<std::string_view> words, Deadline deadline);

 private:
  struct Releaser {
    void operator()(redisContext* context) const;
  };

  const ServerName& server_;
  StoreConnection connection_;
  std::unique_ptr<redisContext, Releaser> context_;
};

}  // namespace regloo
