#include "gloo/rendezvous/hash_store.h"

#include <algorithm>
#include <typeinfo>

#include "rendezvous/store/store_errors.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {
namespace {

constexpr const char* kName = "the hash store";

// A longer wait would overflow the clock.
constexpr std::chrono::milliseconds kLongestWait = std::chrono::years(100);

}  // namespace

struct HashStore::State final : ReusableKeys {
  void replace(const std::string& key, const std::vector<char>& data) override {
    const std::lock_guard lock(mutex);
    values[key] = data;
    keyAdded.notify_all();
  }

  std::vector<char> peek(const std::string& key, std::chrono::milliseconds patience) override {
    std::unique_lock lock(mutex);
    const auto isSet = [&] { return values.contains(key); };
    return keyAdded.wait_for(lock, std::min(patience, kLongestWait), isSet) ? values[key]
                                                                            : std::vector<char>();
  }

  void removeIf(const std::string& key, const std::vector<char>& data) override {
    const std::lock_guard lock(mutex);
    if (const auto entry = values.find(key); entry != values.end() && entry->second == data) {
      values.erase(entry);
    }
  }

  std::mutex mutex;
  std::condition_variable keyAdded;
  std::unordered_map<std::string, std::vector<char>> values;
};

HashStore::HashStore() : state_(std::make_unique<State>()) {}

HashStore::~HashStore() = default;

void HashStore::set(const std::string& key, const std::vector<char>& data) {
  const std::lock_guard lock(state_->mutex);
  if (!state_->values.try_emplace(key, data).second) {
    regloo::throwKeyAlreadySet(kName, key);
  }
  state_->keyAdded.notify_all();
}

std::vector<char> HashStore::get(const std::string& key) {
  const std::lock_guard lock(state_->mutex);
  const auto entry = state_->values.find(key);
  return entry == state_->values.end() ? std::vector<char>() : entry->second;
}

void HashStore::wait(const std::vector<std::string>& keys) {
  wait(keys, kDefaultTimeout);
}

void HashStore::wait(const std::vector<std::string>& keys,
                     const std::chrono::milliseconds& timeout) {
  std::vector<std::string> missing = keys;
  const auto allSet = [&] {
    std::erase_if(missing, [&](const std::string& key) { return state_->values.contains(key); });
    return missing.empty();
  };
  const auto limit = timeout == kNoTimeout ? kLongestWait : std::min(timeout, kLongestWait);
  std::unique_lock lock(state_->mutex);
  if (!state_->keyAdded.wait_for(lock, limit, allSet)) {
    regloo::throwKeysMissing(kName, missing, timeout);
  }
}

ReusableKeys* HashStore::reusableKeys() {
  return typeid(*this) == typeid(HashStore) ? state_.get() : nullptr;
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
