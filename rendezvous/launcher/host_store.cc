#include "rendezvous/launcher/host_store.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "gloo/rendezvous/file_store.h"
#include "rendezvous/launcher/private_directory.h"
#include "rendezvous/store/remote_store.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;
using gloo::rendezvous::StoreOptions;

constexpr auto kFilesAlone = 1s;
constexpr auto kLongestLook = 50ms;  // At the files, before the server has its turn.

// FileStore itself, and no subclass, so that it offers its ReusableKeys.
struct PrivateFiles {
  explicit PrivateFiles(const std::string& path) : directory(path), store(path) {}

  PrivateDirectory directory;
  gloo::rendezvous::FileStore store;
};

class FilesAndServer final : public RemoteStore {
 public:
  FilesAndServer(const MeetingPoint& point, const StoreOptions& options)
      : RemoteStore("TCP store", point.spareHost, point.port, options.timeout),
        files_(point.place),
        point_(point),
        options_(options) {}

  void replace(const std::string& key, const Bytes& data) override {
    files().replace(key, data);
    copyToServer(key, data);
  }

  void removeIf(const std::string& key, const Bytes& data) override {
    files().removeIf(key, data);
    const std::lock_guard lock(mutex_);
    if (const auto found = uncopied_.find(key); found != uncopied_.end() && found->second == data) {
      uncopied_.erase(found);
    }
    if (spare_) {
      onServer([&](gloo::ReusableKeys& keys) { keys.removeIf(key, data); });
    }
  }

 private:
  gloo::ReusableKeys& files() { return *files_.store.reusableKeys(); }

  bool create(const std::string& key, const Bytes& data) override {
    try {
      files_.store.set(key, data);
    } catch (const gloo::EnforceNotMet&) {
      return false;
    }
    copyToServer(key, data);
    return true;
  }

  std::optional<Bytes> lookUp(const std::string& key, Want /*want*/, Deadline until) override {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now());
    Bytes value = files().peek(key, std::clamp(left, 0ms, kLongestLook));
    if (value.empty()) {
      const std::lock_guard lock(mutex_);
      onServer([&](gloo::ReusableKeys& keys) { value = keys.peek(key, 0ms); });
    }
    return value.empty() ? std::nullopt : std::optional(std::move(value));
  }

  void copyToServer(const std::string& key, const Bytes& data) {
    const std::lock_guard lock(mutex_);
    uncopied_[key] = data;
    onServer([](gloo::ReusableKeys& /*keys*/) {});
  }

  // Needs the lock. The files may be enough, so nothing that is wrong with the server is an error.
  template <typename Action>
  void onServer(Action action) {
    if (Clock::now() < nextTry_) {
      return;
    }
    try {
      if (!spare_) {
        spare_ = tcp_store::open(point_.spareHost, point_.port, point_.hosting, options_);
      }
      for (; !uncopied_.empty(); uncopied_.erase(uncopied_.begin())) {
        spare_->reusableKeys()->replace(uncopied_.begin()->first, uncopied_.begin()->second);
      }
      action(*spare_->reusableKeys());
    } catch (const gloo::IoException& error) {
      GLOO_DEBUG("Only the private directory serves as the store: ", error.what());
      nextTry_ = Clock::now() + kLongestLook;
    }
  }

  PrivateFiles files_;
  const MeetingPoint point_;
  const StoreOptions options_;
  std::mutex mutex_;
  Deadline nextTry_ = Clock::now() + kFilesAlone;
  std::map<std::string, Bytes> uncopied_;
  std::shared_ptr<gloo::rendezvous::Store> spare_;
};

}  // namespace

std::shared_ptr<gloo::rendezvous::Store> openHostStore(const MeetingPoint& point,
                                                       const StoreOptions& options) {
  if (!point.spareHost.empty()) {
    return std::make_shared<ClientStore>(std::make_unique<FilesAndServer>(point, options));
  }
  const auto files = std::make_shared<PrivateFiles>(point.place);
  return {files, &files->store};
}

}  // namespace regloo
