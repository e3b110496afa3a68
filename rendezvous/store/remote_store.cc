#include "rendezvous/store/remote_store.h"

#include <algorithm>
#include <thread>

#include "os/host.h"
#include "rendezvous/store/store_errors.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

/// Sleeps for about a quarter of the time waited so far, with jitter. That is gentler than Backoff,
/// as each try may cost a server that all ranks share a connection. False once it is too late.
bool pauseBeforeRetry(Clock::time_point start, Deadline deadline) {
  const auto now = Clock::now();
  if (now >= deadline) {
    return false;
  }
  const auto longest = std::clamp<Clock::duration>((now - start) / 3, 2ms, 250ms);
  const Clock::duration jitter(randomId() % (longest.count() / 2));
  std::this_thread::sleep_for(std::min(longest - jitter, deadline - now));
  return true;
}

}  // namespace

RemoteStore::RemoteStore(const char* kind, const std::string& host, int port,
                         std::chrono::milliseconds timeout)
    : server_(kind, host, port), timeout_(timeout) {
  checkPort(port, 1);
  checkTimeout(timeout);
}

template <typename Attempt>
auto RemoteStore::persist(std::chrono::milliseconds timeout, Deadline deadline, Attempt attempt) {
  for (const auto start = Clock::now();;) {
    try {
      return attempt();
    } catch (const gloo::StoreUnreachable& error) {
      if (!pauseBeforeRetry(start, deadline)) {
        throw gloo::StoreUnreachable(
            gloo::MakeString("Timed out after ", timeout.count(), " ms. ", error.what()));
      }
    }
  }
}

std::optional<RemoteStore::Bytes> RemoteStore::await(const std::string& key, Want want,
                                                     Deadline until) {
  for (const auto start = Clock::now();;) {
    auto value = lookUp(key, want, until);
    if (value || !pauseBeforeRetry(start, until)) {
      return value;
    }
  }
}

void RemoteStore::set(const std::string& key, const Bytes& data) {
  int attempts = 0;
  const bool isOurs = persist(timeout_, deadlineAfter(timeout_), [&] {
    attempts++;
    // An earlier attempt may have set the key and lost only the reply.
    return create(key, data) || (attempts > 1 && lookUp(key, Want::Value, Clock::now()) == data);
  });
  if (!isOurs) {
    throwKeyAlreadySet(server_.description(), key);
  }
}

RemoteStore::Bytes RemoteStore::get(const std::string& key) {
  const Deadline deadline = deadlineAfter(timeout_);
  auto value = persist(timeout_, deadline, [&] { return await(key, Want::Value, deadline); });
  if (!value) {
    throwKeysMissing(server_.description(), {key}, timeout_);
  }
  return std::move(*value);
}

bool RemoteStore::check(const Keys& keys) {
  const auto isSet = [&](const std::string& key) {
    return lookUp(key, Want::Presence, Clock::now()).has_value();
  };
  return persist(timeout_, deadlineAfter(timeout_),
                 [&] { return std::ranges::all_of(keys, isSet); });
}

void RemoteStore::wait(const Keys& keys, std::chrono::milliseconds timeout) {
  checkTimeout(timeout);
  const Deadline deadline = deadlineAfter(timeout);
  Keys missing;
  for (const std::string& key : keys) {
    if (!persist(timeout, deadline, [&] { return await(key, Want::Presence, deadline); })) {
      missing.push_back(key);
    }
  }
  if (!missing.empty()) {
    throwKeysMissing(server_.description(), missing, timeout);
  }
}

RemoteStore::Bytes RemoteStore::peek(const std::string& key, std::chrono::milliseconds patience) {
  const Deadline until = patience > 0ms ? deadlineAfter(patience) : Clock::now();
  return await(key, Want::Value, until).value_or(Bytes());
}

}  // namespace regloo
