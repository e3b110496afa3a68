#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/rendezvous/store.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

/// A view of another store in which `key` stands for `prefix/key`, so that groups can share it.
class GLOO_API PrefixStore : public Store {
 public:
  PrefixStore(const std::string& prefix, std::shared_ptr<Store> store);

  /// `store` must outlive the view.
  PrefixStore(const std::string& prefix, Store& store);

  void set(const std::string& key, const std::vector<char>& data) override;
  std::vector<char> get(const std::string& key) override;
  void wait(const std::vector<std::string>& keys) override;
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override;
  std::vector<char> wait_get(const std::string& key,
                             const std::chrono::milliseconds& timeout) override;

  bool has_v2_support() override;
  std::vector<std::vector<char>> multi_get(const std::vector<std::string>& keys) override;
  void multi_set(const std::vector<std::string>& keys,
                 const std::vector<std::vector<char>>& values) override;
  void append(const std::string& key, const std::vector<char>& value) override;
  int64_t add(const std::string& key, int64_t value) override;

  ReusableKeys* reusableKeys() override;

 private:
  class Keys;

  std::string qualify(const std::string& key) const;
  std::vector<std::string> qualify(const std::vector<std::string>& keys) const;

  std::string prefix_;
  std::shared_ptr<Store> store_;
  std::shared_ptr<Keys> keys_;
};

}  // namespace rendezvous
GLOO_NAMESPACE_END
