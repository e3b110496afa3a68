#include "python/backend/meeting.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <utility>

#include "gloo/connect.h"
#include "gloo/rendezvous/context.h"
#include "python/backend/interpreter.h"
#include "python/core/private_file.h"

namespace regloo::pytorch {
namespace {

/// Torch's store as one of ours. Keys are reusable, since the store outlives both an elastic
/// restart and destroy_process_group. Start-up keeps calling it, so Ctrl-C is noticed here.
class StoreAdapter final : public gloo::rendezvous::Store, private gloo::ReusableKeys {
 public:
  explicit StoreAdapter(c10::intrusive_ptr<c10d::Store> store) : store_(std::move(store)) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    checkSignals();
    store_->set(key, bytesOf(data));
  }

  std::vector<char> get(const std::string& key) override {
    const std::vector<uint8_t> value = store_->get(key);
    return {value.begin(), value.end()};
  }

  void wait(const std::vector<std::string>& keys) override { store_->wait(keys); }
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override {
    store_->wait(keys, timeout);
  }

  gloo::ReusableKeys* reusableKeys() override { return this; }

 private:
  static constexpr std::chrono::microseconds kLongestPause{50'000};

  static std::vector<uint8_t> bytesOf(const std::vector<char>& data) {
    return {data.begin(), data.end()};
  }

  void replace(const std::string& key, const std::vector<char>& data) override { set(key, data); }

  // It polls, as TCPStore logs a warning for every wait that runs out.
  std::vector<char> peek(const std::string& key, std::chrono::milliseconds patience) override {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (;;) {
      std::vector<char> value = store_->check({key}) ? get(key) : std::vector<char>();
      if (!value.empty() || std::chrono::steady_clock::now() >= deadline) {
        return value;
      }
      checkSignals();
      std::this_thread::sleep_for(pause_);
      pause_ = std::min(pause_ * 5 / 4, kLongestPause);
    }
  }

  // The key is only emptied: `get` would block if it vanished after `check`.
  void removeIf(const std::string& key, const std::vector<char>& data) override {
    store_->compareSet(key, bytesOf(data), std::vector<uint8_t>());
  }

  c10::intrusive_ptr<c10d::Store> store_;
  std::chrono::microseconds pause_{100};
};

std::set<std::string> currentSettings() {
  std::set<std::string> settings;
  for (char** entry = environ; *entry != nullptr; entry++) {
    const std::string_view text = *entry;
    if (text.starts_with("REGLOO_") || text.starts_with("GLOO_")) {
      settings.emplace(text);
    }
  }
  return settings;
}

/// The file that holds a store's values, if there is one.
std::optional<std::string> fileOf(c10::intrusive_ptr<c10d::Store> store) {
  while (auto* const prefixed = dynamic_cast<c10d::PrefixStore*>(store.get())) {
    store = prefixed->getUnderlyingStore();
  }
  const auto* const inFile = dynamic_cast<const c10d::FileStore*>(store.get());
  return inFile != nullptr ? std::optional(inFile->getPath()) : std::nullopt;
}

/// The context of the default group, if that is one of ours.
class World {
 public:
  static void remember(const std::shared_ptr<gloo::Context>& context) {
    const std::lock_guard lock(mutex_);
    if (context_.expired()) {
      context_ = context;
    }
  }

  static std::shared_ptr<gloo::Context> holding(const Members& globalRanks, int rank) {
    const std::lock_guard lock(mutex_);
    auto world = context_.lock();
    const bool holds = world && !globalRanks.empty() &&
                       std::cmp_equal(globalRanks.at(rank), world->rank) &&
                       std::cmp_less(std::ranges::max(globalRanks), world->size);
    return holds ? world : nullptr;
  }

 private:
  static inline std::mutex mutex_;
  static inline std::weak_ptr<gloo::Context> context_;
};

std::shared_ptr<gloo::Context> connectThrough(const c10::intrusive_ptr<c10d::Store>& store,
                                              int rank, int size, std::chrono::milliseconds timeout,
                                              const std::shared_ptr<gloo::Context>& parent) {
  static std::mutex mutex;
  static std::map<std::set<std::string>, std::weak_ptr<gloo::transport::Device>> devices;

  const auto settings = currentSettings();
  std::unique_lock lock(mutex);
  std::shared_ptr<gloo::transport::Device> device = devices[settings].lock();
  lock.unlock();

  const auto adapter = std::make_shared<StoreAdapter>(store);
  if (device) {
    const auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
    context->setTimeout(timeout);
    if (parent) {
      context->setParent(*parent);
    }
    context->connectFullMesh(adapter, device);
    return context;
  }
  gloo::ConnectOptions options;
  options.rank = rank;
  options.size = size;
  options.timeout = timeout;
  std::shared_ptr<gloo::Context> context = gloo::connectWithStore(adapter, options);
  if (size > 1) {  // The device of a lone rank has not looked for RDMA NICs.
    lock.lock();
    devices[settings] = context->getDevice();
  }
  return context;
}

}  // namespace

std::shared_ptr<gloo::Context> meet(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                    int size, std::chrono::milliseconds timeout,
                                    const Members& globalRanks) {
  if (const std::optional<std::string> path = fileOf(store)) {
    makePrivate(*path, rank);  // A rank's record has its key, and torch's file never forgets it.
  }
  try {
    auto context = connectThrough(store, rank, size, timeout, World::holding(globalRanks, rank));
    if (globalRanks.empty()) {
      World::remember(context);
    }
    return context;
  } catch (const gloo::IoException& error) {
    if (globalRanks.empty()) {
      throw;
    }
    throw gloo::IoException(gloo::MakeString(error.what(), " ", adviseOnMembers(globalRanks)));
  }
}

}  // namespace regloo::pytorch
