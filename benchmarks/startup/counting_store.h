#pragma once

#include <gloo/rendezvous/file_store.h>

#include <atomic>
#include <string>
#include <vector>

namespace startup {

/// A store as a user would write it, that counts the keys that it is asked about.
class CountingStore : public gloo::rendezvous::Store {
 public:
  explicit CountingStore(const std::string& directory) : files_(directory) {}

  size_t operations() const { return operations_; }

  void set(const std::string& key, const std::vector<char>& data) override {
    count().set(key, data);
  }
  std::vector<char> get(const std::string& key) override { return count().get(key); }
  void wait(const std::vector<std::string>& keys) override { count(keys.size()).wait(keys); }
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override {
    count(keys.size()).wait(keys, timeout);
  }

 protected:
  gloo::rendezvous::FileStore& count(size_t keys = 1) {
    operations_ += keys;
    return files_;
  }

 private:
  gloo::rendezvous::FileStore files_;
  std::atomic<size_t> operations_{0};
};

#if __has_include(<gloo/connect.h>)  // regloo, not Gloo
/// The same, with all that the library's own stores can do.
class FullCountingStore : public CountingStore, gloo::ReusableKeys {
 public:
  using CountingStore::CountingStore;

  gloo::ReusableKeys* reusableKeys() override { return this; }

 private:
  void replace(const std::string& key, const std::vector<char>& data) override {
    count().reusableKeys()->replace(key, data);
  }
  std::vector<char> peek(const std::string& key, std::chrono::milliseconds patience) override {
    return count().reusableKeys()->peek(key, patience);
  }
  void removeIf(const std::string& key, const std::vector<char>& data) override {
    count().reusableKeys()->removeIf(key, data);
  }
};
#else
using FullCountingStore = CountingStore;
#endif

}  // namespace startup
