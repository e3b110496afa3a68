#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/rendezvous/store.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

/// A store in memory, for ranks that are threads of one process. Thread-safe.
class GLOO_API HashStore : public Store {
 public:
  HashStore();
  ~HashStore() override;

  void set(const std::string& key, const std::vector<char>& data) override;

  /// Does not wait: a key that is not set yields an empty value.
  std::vector<char> get(const std::string& key) override;

  void wait(const std::vector<std::string>& keys) override;
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override;

  ReusableKeys* reusableKeys() override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rendezvous
GLOO_NAMESPACE_END
