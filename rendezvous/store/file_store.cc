#include "gloo/rendezvous/file_store.h"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <string_view>
#include <typeinfo>
#include <utility>

#include "common/errors.h"
#include "common/hash.h"
#include "rendezvous/store/backoff.h"
#include "rendezvous/store/shared_directory.h"
#include "rendezvous/store/store_errors.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {
namespace {

/// Plain keys stay readable. Capitals are escaped too, for file systems that ignore case.
std::string fileNameOf(const std::string& key) {
  constexpr std::string_view kPlain = "0123456789abcdefghijklmnopqrstuvwxyz-_";
  constexpr size_t kMaxLength = 120;  // With the hash, still under eCryptfs's limit of 143.
  std::string name = "key-";
  for (const char c : key) {
    if (kPlain.find(c) != std::string_view::npos) {
      name += c;
    } else {
      const auto byte = static_cast<unsigned char>(c);
      name += {'%', kPlain[byte / 16], kPlain[byte % 16]};
    }
  }
  if (name.size() > kMaxLength) {
    name = name.substr(0, kMaxLength) + "." + std::to_string(regloo::Hash().add(key).value());
  }
  return name;
}

}  // namespace

struct FileStore::State final : ReusableKeys {
  explicit State(const std::string& path)
      : directory(path), name("the file store at " + directory.path()) {}

  void replace(const std::string& key, const std::vector<char>& data) override {
    directory.replace(fileNameOf(key), data);
  }

  std::vector<char> peek(const std::string& key, std::chrono::milliseconds patience) override {
    return await(key, patience).value_or(std::vector<char>());
  }

  void removeIf(const std::string& key, const std::vector<char>& data) override {
    if (directory.read(fileNameOf(key)) == data) {
      directory.remove(fileNameOf(key));
    }
  }

  std::optional<std::vector<char>> await(const std::string& key,
                                         std::chrono::milliseconds patience) const {
    regloo::Backoff backoff(patience);
    for (;;) {
      directory.refresh();
      auto data = directory.read(fileNameOf(key));
      if (data || patience.count() == 0 || !backoff.pause()) {
        return data;
      }
    }
  }

  const regloo::SharedDirectory directory;
  const std::string name;
  std::mutex mutex;
  std::vector<std::string> writtenPaths;
};

FileStore::FileStore(const std::string& path) : state_(std::make_shared<State>(path)) {}

void FileStore::set(const std::string& key, const std::vector<char>& data) {
  const std::string fileName = fileNameOf(key);
  if (!state_->directory.publish(fileName, data)) {
    regloo::throwKeyAlreadySet(state_->name, key);
  }
  const std::lock_guard lock(state_->mutex);
  state_->writtenPaths.push_back(state_->directory.pathOf(fileName));
}

std::vector<char> FileStore::get(const std::string& key) {
  auto data = state_->await(key, kDefaultTimeout);
  if (!data) {
    regloo::throwKeysMissing(state_->name, {key}, kDefaultTimeout);
  }
  if (data->empty()) {
    regloo::throwBadArgument(MakeString("Key \"", key, "\" in ", state_->name,
                                        " has an empty value. Such a key can only be waited for."));
  }
  return std::move(*data);
}

void FileStore::wait(const std::vector<std::string>& keys) {
  wait(keys, kDefaultTimeout);
}

void FileStore::wait(const std::vector<std::string>& keys,
                     const std::chrono::milliseconds& timeout) {
  const auto isSet = [&](const std::string& key) {
    return state_->directory.contains(fileNameOf(key));
  };
  regloo::Backoff backoff(timeout);
  // Polling for one key at a time keeps a rank's load on the server independent of the group size.
  for (auto key = keys.begin(); key != keys.end(); ++key) {
    while (!isSet(*key)) {
      if (!backoff.pause()) {
        std::vector<std::string> missing{*key};
        std::remove_copy_if(key + 1, keys.end(), std::back_inserter(missing), isSet);
        regloo::throwKeysMissing(state_->name, missing, timeout);
      }
      state_->directory.refresh();
    }
  }
}

ReusableKeys* FileStore::reusableKeys() {
  return typeid(*this) == typeid(FileStore) ? state_.get() : nullptr;
}

std::vector<std::string> FileStore::getAllKeyFilePaths() {
  const std::lock_guard lock(state_->mutex);
  return state_->writtenPaths;
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
