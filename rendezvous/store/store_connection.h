#pragma once

#include <span>
#include <string>
#include <string_view>

#include "common/deadline.h"
#include "os/descriptor.h"
#include "rendezvous/store/server_name.h"

namespace regloo {

/// How long one attempt to reach a store's server and get its answer may take.
constexpr std::chrono::seconds kAttemptTime{2};

/// A client's connection to a store's server. Whatever may pass is a gloo::StoreUnreachable. It
/// raises no SIGPIPE, and signals do not disturb it.
class StoreConnection {
 public:
  /// Tries each of the server's addresses, all within `patience`.
  explicit StoreConnection(ServerName& server, Clock::duration patience = kAttemptTime);

  /// In blocking mode, with a timeout, for those who use it directly.
  int descriptor() const { return socket_.get(); }

  /// Applies to the calls below. Bytes that move push it back, so that a large value gets through.
  void setDeadline(Deadline deadline) { deadline_ = deadline; }
  void extendDeadline(Clock::duration time) { deadline_ += time; }

  void send(std::string_view bytes);
  /// Returns how many came, at least one.
  size_t receiveSome(std::span<char> room);

  /// Whether it is closed, was lost in a fork, or holds bytes that nobody asked for.
  bool isSpoilt() const;
  [[noreturn]] void fail(const std::string& cause) const;

 private:
  /// Returns 0 or an errno value.
  int connectTo(const SocketAddress& address, Deadline deadline);
  size_t account(ssize_t result, short event);

  const ServerName& server_;
  Descriptor socket_;
  Deadline deadline_;
};

}  // namespace regloo
