#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/deadline.h"

namespace regloo {

/// Files in a directory that other hosts may share. It relies on nothing that NFS or
/// Lustre may lack: no locks, no inotify and no fresh caches. I/O errors are gloo::IoException.
class SharedDirectory {
 public:
  /// Throws gloo::EnforceNotMet unless `path` is a directory.
  explicit SharedDirectory(const std::string& path);

  /// Absolute, so that it survives a change of working directory.
  const std::string& path() const { return path_; }
  std::string pathOf(const std::string& name) const { return path_ + "/" + name; }

  /// Makes the file appear whole or not at all, for this user alone. Returns false if the name is
  /// taken.
  bool publish(const std::string& name, std::span<const char> data) const;
  /// The same, whether or not the name is taken.
  void replace(const std::string& name, std::span<const char> data) const;
  void remove(const std::string& name) const;

  /// A file that another host made may stay unseen by these two until `refresh`.
  bool contains(const std::string& name) const;
  std::optional<std::vector<char>> read(const std::string& name) const;

  /// Makes this host forget that it found a name missing, which NFS remembers for up to a minute.
  void refresh() const;

 private:
  std::string path_;
  mutable std::atomic<Clock::time_point> touchedAt_ = Clock::now();
};

}  // namespace regloo
