#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>

namespace regloo {

/// The name of a Unix socket that has no file. It belongs to a network namespace, and goes with its
/// socket.
class AbstractName {
 public:
  AbstractName(const char* prefix, uint64_t id)
      : length_(std::snprintf(name_.sun_path + 1, sizeof name_.sun_path - 1, "%s-%016llx", prefix,
                              static_cast<unsigned long long>(id))) {}

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name_); }
  socklen_t size() const { return offsetof(sockaddr_un, sun_path) + 1 + length_; }

 private:
  sockaddr_un name_{AF_UNIX, {}};
  int length_;
};

}  // namespace regloo
