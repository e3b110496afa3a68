#include "rendezvous/store/record_store.h"

#include <algorithm>

#include "common/hash.h"
#include "gloo/common/logging.h"
#include "rendezvous/store/untimed_waits.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr const char* kReuseAdvice =
    " If an earlier run or context left that key: a store of your own can be used again only with"
    " a new run id (REGLOO_RUN_ID), a fresh prefix, or a set that overwrites. Otherwise, check"
    " that no two processes have the same rank.";

std::vector<char> bytesOf(const std::string& text) {
  return {text.begin(), text.end()};
}

}  // namespace

// The id is hashed, since keys end up in file names and URLs.
RecordStore::RecordStore(gloo::IStore& store, const std::string& runId)
    : store_(store),
      keys_(store.reusableKeys()),
      prefix_(keys_ != nullptr && keys_->servesOneJob() ? "job-"
              : runId.empty()                           ? ""
                              : gloo::MakeString("run-", Hash().add(runId).value(), "-")) {}

template <typename Action>
bool RecordStore::onServer(Action action) {
  try {
    action();
    outage_.clear();
    return true;
  } catch (const gloo::StoreUnreachable& error) {
    outage_ = error.what();
    return false;
  }
}

bool RecordStore::post(int rank, const std::string& notice) {
  if (!reusable()) {
    setOnce(keyOf(rank), bytesOf(notice));
    return true;
  }
  return onServer([&] { keys_->replace(keyOf(rank), bytesOf(notice)); });
}

void RecordStore::setOnce(const std::string& key, const std::vector<char>& value) {
  const auto refusal = [&](const char* what) {
    return gloo::MakeString("The store did not set key \"", key, "\" (", what, ").", kReuseAdvice);
  };
  try {
    store_.set(key, value);
  } catch (const gloo::EnforceNotMet& error) {
    throwBadArgument(refusal(error.what()));
  } catch (const std::exception& error) {
    throw gloo::IoException(refusal(error.what()));
  }
  const uint64_t before = untimedWaits();
  if (store_.wait_get(key, 30s) != value) {
    throwBadArgument(refusal("it holds another value"));
  }
  untimed_ = untimedWaits() != before;
}

std::string RecordStore::read(int rank, Deadline deadline) {
  const auto patience = std::max(std::chrono::ceil<milliseconds>(deadline - Clock::now()), 0ms);
  std::vector<char> value;
  if (reusable()) {
    onServer([&] { value = keys_->peek(keyOf(rank), patience); });
  } else {
    value =
        waitAndGet(keyOf(rank), deadline == kNever ? gloo::kNoTimeout : std::max(patience, 1ms));
  }
  return {value.begin(), value.end()};
}

std::vector<char> RecordStore::waitAndGet(const std::string& key, milliseconds patience) {
  const auto start = Clock::now();
  try {
    store_.wait({key}, patience);
  } catch (const std::exception&) {
    // Stores report a timeout with exceptions of every type, and round it in their own ways.
    const auto waited = std::chrono::ceil<milliseconds>(Clock::now() - start);
    if (patience == gloo::kNoTimeout || waited + 1s < patience) {
      throw;
    }
    return {};
  }
  return store_.get(key);
}

void RecordStore::withdraw(int rank, const std::string& notice) noexcept try {
  try {
    if (reusable()) {
      keys_->removeIf(keyOf(rank), bytesOf(notice));
    }
  } catch (const std::exception& error) {
    GLOO_DEBUG("A key stays in the store, where it does no harm: ", error.what());
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): there is no memory to say so
}

}  // namespace regloo
