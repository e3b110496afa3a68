#include "gloo/rendezvous/prefix_store.h"

#include <typeinfo>
#include <utility>

#include "common/errors.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

class PrefixStore::Keys final : public ReusableKeys {
 public:
  Keys(std::string prefix, Store* store) : prefix_(std::move(prefix)), store_(store) {}

  void replace(const std::string& key, const std::vector<char>& data) override {
    store_->reusableKeys()->replace(prefix_ + key, data);
  }
  std::vector<char> peek(const std::string& key, std::chrono::milliseconds patience) override {
    return store_->reusableKeys()->peek(prefix_ + key, patience);
  }
  void removeIf(const std::string& key, const std::vector<char>& data) override {
    store_->reusableKeys()->removeIf(prefix_ + key, data);
  }

 private:
  std::string prefix_;
  Store* store_;
};

PrefixStore::PrefixStore(const std::string& prefix, std::shared_ptr<Store> store)
    : prefix_(prefix + "/"),
      store_(std::move(store)),
      keys_(std::make_shared<Keys>(prefix_, store_.get())) {
  if (!store_) {
    regloo::throwBadArgument("PrefixStore \"" + prefix + "\" needs a store, but was given null.");
  }
}

PrefixStore::PrefixStore(const std::string& prefix, Store& store)
    : PrefixStore(prefix, std::shared_ptr<Store>(&store, [](Store* /*borrowed*/) {})) {}

void PrefixStore::set(const std::string& key, const std::vector<char>& data) {
  store_->set(qualify(key), data);
}

std::vector<char> PrefixStore::get(const std::string& key) {
  return store_->get(qualify(key));
}

void PrefixStore::wait(const std::vector<std::string>& keys) {
  store_->wait(qualify(keys));
}

void PrefixStore::wait(const std::vector<std::string>& keys,
                       const std::chrono::milliseconds& timeout) {
  store_->wait(qualify(keys), timeout);
}

std::vector<char> PrefixStore::wait_get(const std::string& key,
                                        const std::chrono::milliseconds& timeout) {
  return store_->wait_get(qualify(key), timeout);
}

bool PrefixStore::has_v2_support() {
  return store_->has_v2_support();
}

std::vector<std::vector<char>> PrefixStore::multi_get(const std::vector<std::string>& keys) {
  return store_->multi_get(qualify(keys));
}

void PrefixStore::multi_set(const std::vector<std::string>& keys,
                            const std::vector<std::vector<char>>& values) {
  store_->multi_set(qualify(keys), values);
}

void PrefixStore::append(const std::string& key, const std::vector<char>& value) {
  store_->append(qualify(key), value);
}

int64_t PrefixStore::add(const std::string& key, int64_t value) {
  return store_->add(qualify(key), value);
}

ReusableKeys* PrefixStore::reusableKeys() {
  const bool reusable = typeid(*this) == typeid(PrefixStore) && store_->reusableKeys() != nullptr;
  return reusable ? keys_.get() : nullptr;
}

std::string PrefixStore::qualify(const std::string& key) const {
  return prefix_ + key;
}

std::vector<std::string> PrefixStore::qualify(const std::vector<std::string>& keys) const {
  std::vector<std::string> qualified;
  qualified.reserve(keys.size());
  for (const std::string& key : keys) {
    qualified.push_back(qualify(key));
  }
  return qualified;
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
