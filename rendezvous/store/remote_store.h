#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/deadline.h"
#include "gloo/rendezvous/store.h"
#include "rendezvous/store/server_name.h"

namespace regloo {

/// What the clients of all store servers share: it builds the calls of a Store, which outlast a
/// server that is away, from single attempts, which throw gloo::StoreUnreachable.
class RemoteStore : public gloo::ReusableKeys {
 public:
  using Bytes = std::vector<char>;
  using Keys = std::vector<std::string>;

  RemoteStore(const char* kind, const std::string& host, int port,
              std::chrono::milliseconds timeout);

  void set(const std::string& key, const Bytes& data);
  Bytes get(const std::string& key);
  bool check(const Keys& keys);
  void wait(const Keys& keys) { wait(keys, timeout_); }
  void wait(const Keys& keys, std::chrono::milliseconds timeout);

  Bytes peek(const std::string& key, std::chrono::milliseconds patience) final;

 protected:
  enum class Want { Value, Presence };

  /// Returns false if the key is already set.
  virtual bool create(const std::string& key, const Bytes& data) = 0;
  /// Gives nothing if the key is unset. It may wait for the key until `until`, but need not.
  virtual std::optional<Bytes> lookUp(const std::string& key, Want want, Deadline until) = 0;

  ServerName server_;

 private:
  std::optional<Bytes> await(const std::string& key, Want want, Deadline until);
  template <typename Attempt>
  auto persist(std::chrono::milliseconds timeout, Deadline deadline, Attempt attempt);

  const std::chrono::milliseconds timeout_;
};

/// A RemoteStore as a Store.
class ClientStore : public gloo::rendezvous::Store {
 public:
  explicit ClientStore(std::unique_ptr<RemoteStore> client) : client_(std::move(client)) {}

  void set(const std::string& key, const RemoteStore::Bytes& data) override {
    client_->set(key, data);
  }
  RemoteStore::Bytes get(const std::string& key) override { return client_->get(key); }
  void wait(const RemoteStore::Keys& keys) override { client_->wait(keys); }
  void wait(const RemoteStore::Keys& keys, const std::chrono::milliseconds& timeout) override {
    client_->wait(keys, timeout);
  }
  gloo::ReusableKeys* reusableKeys() override { return client_.get(); }

 private:
  std::unique_ptr<RemoteStore> client_;
};

}  // namespace regloo
