#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "gloo/common/abi.h"

/// Tells clients that stores can be passed by shared_ptr.
#define GLOO_SHARED_STORE

GLOO_NAMESPACE_BEGIN

/// A key-value store through which ranks find each other. To write one, derive from
/// rendezvous::Store, which has defaults for most of this.
class GLOO_API IStore {
 public:
  virtual ~IStore();

  virtual void set(const std::string& key, const std::vector<char>& data) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;

  /// Blocks until all the keys are set. Throws IoException once `timeout` has passed, unless it is
  /// kNoTimeout.
  virtual void wait(const std::vector<std::string>& keys,
                    const std::chrono::milliseconds& timeout) = 0;

  /// Waits for the key, then gets it.
  virtual std::vector<char> wait_get(const std::string& key,
                                     const std::chrono::milliseconds& timeout);

  /// Whether the four calls below work.
  virtual bool has_v2_support() = 0;
  virtual std::vector<std::vector<char>> multi_get(const std::vector<std::string>& keys) = 0;
  virtual void multi_set(const std::vector<std::string>& keys,
                         const std::vector<std::vector<char>>& values) = 0;
  virtual void append(const std::string& key, const std::vector<char>& value) = 0;
  virtual int64_t add(const std::string& key, int64_t value) = 0;
};

GLOO_NAMESPACE_END
