#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/rendezvous/store.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

/// A store in a directory that all ranks see, with one file a key. It takes no locks, so it works
/// on NFS and Lustre. The files outlive it. Thread-safe; a copy is another handle to one store.
class GLOO_API FileStore : public Store {
 public:
  /// The directory must exist.
  explicit FileStore(const std::string& path);

  void set(const std::string& key, const std::vector<char>& data) override;

  /// Waits up to kDefaultTimeout for the key. An empty value is an EnforceNotMet.
  std::vector<char> get(const std::string& key) override;

  void wait(const std::vector<std::string>& keys) override;
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override;

  ReusableKeys* reusableKeys() override;

  /// The files that `set` wrote, for the caller to remove. Start-up removes its own.
  std::vector<std::string> getAllKeyFilePaths();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace rendezvous
GLOO_NAMESPACE_END
