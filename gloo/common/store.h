#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "gloo/common/abi.h"

/// Tells clients that stores can be passed by shared_ptr.
#define GLOO_SHARED_STORE

GLOO_NAMESPACE_BEGIN

/// What a store needs in order to serve one run after another with no clean-up. Start-up prefers
/// these calls to `set`, `get` and `wait`. Each can safely be repeated, and throws
/// StoreUnreachable after one attempt if the store's server is away.
class GLOO_API ReusableKeys {
 public:
  virtual ~ReusableKeys();

  /// Sets the key, whether or not it was set.
  virtual void replace(const std::string& key, const std::vector<char>& data) = 0;
  /// The key's value, or nothing if it is still unset after `patience`, which may be zero.
  virtual std::vector<char> peek(const std::string& key, std::chrono::milliseconds patience) = 0;
  /// Removes the key if it holds `data`.
  virtual void removeIf(const std::string& key, const std::vector<char>& data) = 0;
  /// Whether no other job has these keys, so that run ids play no part.
  virtual bool servesOneJob() const { return false; }
};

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

  /// Null unless overridden. A subclass of FileStore, HashStore or PrefixStore gets null too, so
  /// that start-up does not bypass its `set`, `get` and `wait`.
  virtual ReusableKeys* reusableKeys() { return nullptr; }
};

GLOO_NAMESPACE_END
