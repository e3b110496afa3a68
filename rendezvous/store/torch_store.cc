// A query is a byte and then its arguments, each a 64-bit length and that many bytes, in the host's
// byte order. PyTorch's TCPStoreBackend.hpp has the numbers.
//
// Reading and removing are both done by compare-and-set, the one query that is atomic and has a
// defined answer for an unset key. That answer is the expected value, unless that is empty: then
// the key is set. Otherwise the answer is the value that the key is left with.

#include "rendezvous/store/torch_store.h"

#include <initializer_list>
#include <mutex>

#include "common/bytes.h"
#include "rendezvous/store/store_connection.h"
#include "rendezvous/store/torch_reply.h"

namespace regloo {
namespace {

enum class Query : uint8_t { Validate = 0, Set = 1, CompareSet = 2 };

constexpr uint32_t kGreeting = 0x3C85F7CE;
constexpr std::string_view kKeyPrefix = "regloo/";
// Every value that is stored starts with kValueMark, so that none is taken for the other two.
constexpr std::string_view kValueMark = "=";
constexpr std::string_view kUnset = "?";
constexpr std::string_view kRemoved = "";  // The server has no conditional delete.

std::string encode(Query query, const std::string& key,
                   std::initializer_list<std::string_view> values) {
  std::string bytes(viewOf(query));
  appendText<uint64_t>(bytes, std::string(kKeyPrefix) + key);
  for (const std::string_view value : values) {
    appendText<uint64_t>(bytes, value);
  }
  return bytes;
}

std::string marked(const std::vector<char>& data) {
  return std::string(kValueMark).append(data.begin(), data.end());
}

}  // namespace

class TorchStore::Client final : public RemoteStore {
 public:
  using RemoteStore::RemoteStore;

  void replace(const std::string& key, const Bytes& data) override {
    // Set has no answer, so a read follows to show that it was done.
    ask(encode(Query::Set, key, {marked(data)}) + encode(Query::CompareSet, key, {kUnset, kUnset}));
  }

  void removeIf(const std::string& key, const Bytes& data) override {
    ask(encode(Query::CompareSet, key, {marked(data), kRemoved}));
  }

 private:
  bool create(const std::string& key, const Bytes& data) override {
    return ask(encode(Query::CompareSet, key, {kRemoved, marked(data)})) == marked(data);
  }

  std::optional<Bytes> lookUp(const std::string& key, Want /*want*/, Deadline /*until*/) override {
    const std::string value = ask(encode(Query::CompareSet, key, {kUnset, kUnset}));
    if (!value.starts_with(kValueMark)) {
      return std::nullopt;
    }
    return Bytes(value.begin() + kValueMark.size(), value.end());
  }

  std::string ask(std::string queries) {
    const std::lock_guard lock(mutex_);
    if (!connection_ || connection_->isSpoilt()) {
      connection_.emplace(server_);
      queries.insert(0, std::string(viewOf(Query::Validate)).append(viewOf(kGreeting)));
    }
    connection_->setDeadline(Clock::now() + kAttemptTime);
    connection_->send(queries);

    auto reply = receiveTorchReply(*connection_);
    if (!reply) {
      connection_.reset();
      throw gloo::IoException(
          "Cannot use " + server_.description() +
          ": what answers there is not a PyTorch TCPStore. Check MASTER_ADDR and MASTER_PORT.");
    }
    return std::move(*reply);
  }

  std::mutex mutex_;
  std::optional<StoreConnection> connection_;
};

TorchStore::TorchStore(const std::string& host, int port, std::chrono::milliseconds timeout)
    : ClientStore(std::make_unique<Client>("torchrun store", host, port, timeout)) {}

}  // namespace regloo
