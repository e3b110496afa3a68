#include "gloo/rendezvous/store.h"

#include "rendezvous/store/untimed_waits.h"

namespace {
thread_local uint64_t ignoredTimeouts = 0;
}  // namespace

uint64_t regloo::untimedWaits() {
  return ignoredTimeouts;
}

GLOO_NAMESPACE_BEGIN

ReusableKeys::~ReusableKeys() = default;

IStore::~IStore() = default;

std::vector<char> IStore::wait_get(const std::string& key,
                                   const std::chrono::milliseconds& timeout) {
  wait({key}, timeout);
  return get(key);
}

namespace rendezvous {
namespace {

[[noreturn]] void throwUnsupported(const char* call) {
  throw InvalidOperationException(
      MakeString("This store does not support ", call, "(). Check has_v2_support() first."));
}

}  // namespace

// A C++14 client that binds a reference to the constant needs the library to define it.
constexpr std::chrono::milliseconds Store::kDefaultTimeout;

Store::~Store() = default;

void Store::wait(const std::vector<std::string>& keys,
                 const std::chrono::milliseconds& /*timeout*/) {
  ignoredTimeouts++;
  wait(keys);
}

bool Store::has_v2_support() {
  return false;
}

std::vector<std::vector<char>> Store::multi_get(const std::vector<std::string>& /*keys*/) {
  throwUnsupported("multi_get");
}

void Store::multi_set(const std::vector<std::string>& /*keys*/,
                      const std::vector<std::vector<char>>& /*values*/) {
  throwUnsupported("multi_set");
}

void Store::append(const std::string& /*key*/, const std::vector<char>& /*value*/) {
  throwUnsupported("append");
}

int64_t Store::add(const std::string& /*key*/, int64_t /*value*/) {
  throwUnsupported("add");
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
