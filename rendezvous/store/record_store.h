#pragma once

#include <string>

#include "common/deadline.h"
#include "gloo/common/store.h"

namespace regloo {

/// One run's view of a store: a notice for each rank. It hides whether the store has ReusableKeys
/// or only `set`, `get` and `wait`. Only the thread that was given the store may use it.
class RecordStore {
 public:
  /// Runs with different ids have different keys. The id may be empty.
  RecordStore(gloo::IStore& store, const std::string& runId);

  /// Whether notices can be replaced and removed, and looked for without waiting.
  bool reusable() const { return keys_ != nullptr; }
  bool hasRunId() const { return !prefix_.empty(); }
  /// Whether `read` ignores its deadline. Known once a notice has been posted.
  bool untimed() const { return untimed_; }

  /// Returns false if the store's server is away. Unless `reusable`, call it only once.
  bool post(int rank, const std::string& notice);
  /// Empty if there is none by the deadline, which may have passed, or the server is away.
  std::string read(int rank, Deadline deadline);
  /// Removes the notice if it is still the rank's, and the store allows.
  void withdraw(int rank, const std::string& notice) noexcept;

  /// Why the server could not be reached, if the latest call failed for that reason.
  const std::string& outage() const { return outage_; }

 private:
  std::string keyOf(int rank) const { return prefix_ + std::to_string(rank); }
  void setOnce(const std::string& key, const std::vector<char>& value);
  std::vector<char> waitAndGet(const std::string& key, std::chrono::milliseconds patience);
  template <typename Action>
  bool onServer(Action action);

  gloo::IStore& store_;
  gloo::ReusableKeys* keys_;
  std::string prefix_;
  std::string outage_;
  bool untimed_ = false;
};

}  // namespace regloo
