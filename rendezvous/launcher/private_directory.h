#pragma once

#include <string>

#include "os/descriptor.h"

namespace regloo {

/// A directory that only this user can enter, shared by the processes that name it. The first
/// makes it, and the last to leave removes it if it is empty.
class PrivateDirectory {
 public:
  /// Throws gloo::IoException if something else is at `path`, or if others could get in.
  explicit PrivateDirectory(std::string path);
  PrivateDirectory(const PrivateDirectory&) = delete;
  PrivateDirectory& operator=(const PrivateDirectory&) = delete;
  ~PrivateDirectory();

 private:
  bool enter();
  bool isStillAtPath() const;

  std::string path_;
  Descriptor directory_;  // Holds a shared lock, so that nobody removes it while it is in use.
};

}  // namespace regloo
