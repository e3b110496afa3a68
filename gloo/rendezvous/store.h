#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/common/error.h"
#include "gloo/common/logging.h"
#include "gloo/common/store.h"

/// Tells clients that Store has the v2 calls to override.
#define GLOO_STORE_HAS_STORE_V2 1

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

/// The base of every store. A subclass needs only `set`, `get` and the untimed `wait`.
class GLOO_API Store : public IStore {
 public:
  static constexpr std::chrono::milliseconds kDefaultTimeout = std::chrono::seconds(30);

  ~Store() override;

  /// The stores of this library throw EnforceNotMet if the key is already set.
  void set(const std::string& key, const std::vector<char>& data) override = 0;
  std::vector<char> get(const std::string& key) override = 0;

  /// The stores of this library wait for kDefaultTimeout.
  virtual void wait(const std::vector<std::string>& keys) = 0;

  /// Unless overridden, ignores `timeout` and calls the untimed form.
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override;

  /// Unless overridden, this is false and the four calls below throw InvalidOperationException.
  bool has_v2_support() override;
  std::vector<std::vector<char>> multi_get(const std::vector<std::string>& keys) override;
  void multi_set(const std::vector<std::string>& keys,
                 const std::vector<std::vector<char>>& values) override;
  void append(const std::string& key, const std::vector<char>& value) override;
  int64_t add(const std::string& key, int64_t value) override;
};

}  // namespace rendezvous
GLOO_NAMESPACE_END
