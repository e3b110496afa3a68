#include "engine/membership/start_up.h"

#include <algorithm>

#include "engine/membership/bootstrap.h"
#include "engine/progress/blocking.h"
#include "gloo/transport/address.h"

namespace regloo {

// NOLINTNEXTLINE(bugprone-exception-escape): a guard throws only if the engine is inherited
StartUp::~StartUp() {
  if (opening_ && engine_.inherited()) {
    opening_->keep();
  } else if (opening_) {
    const Engine::Guard guard(engine_);
    opening_.reset();
  }
}

// A rank is called only by those that have its record.
Record StartUp::publish() {
  const Engine::Guard guard(engine_);
  if (!published_ && !oneHost && group_.roster().size() > 1) {
    opening_.emplace(guard.dispatcher().connector());
    group_.roster().refreshOwnRecord();
  }
  published_ = true;
  return group_.roster().ownRecord();
}

std::vector<char> StartUp::record() {
  constexpr size_t kRoom = gloo::transport::Address::kMaxByteSize;
  std::string bytes = encode(publish(), kRoom);
  bytes.resize(kRoom);
  return {bytes.begin(), bytes.end()};
}

void StartUp::introduce(int rank, std::span<const char> record) {
  introduce(decodeRecord({record.data(), record.size()}, rank));
}

void StartUp::introduce(Record record) {
  publish();
  const Engine::Guard guard(engine_);
  Roster& roster = group_.roster();
  roster.introduce(std::move(record));
  if (roster.knowsAll() && opening_) {
    if (roster.topology().hostCount() > 1) {
      opening_->keep();  // For good, so that ranks which come late can learn of a failure.
      roster.watchMembers();
    }
    opening_.reset();
  }
}

bool StartUp::metOnOneHost() {
  const Engine::Guard guard(engine_);
  return group_.roster().knowsAll() && group_.roster().topology().hostCount() == 1;
}

void StartUp::finish(std::chrono::milliseconds timeout) {
  // A firewall may drop them between ranks that will never need each other.
  constexpr std::chrono::seconds kLifelinePatience{1};
  {
    Engine::Guard guard(engine_);
    guard.wait([&] { return !guard.dispatcher().connector().openingLifelines(); },
               std::min(deadlineAfter(timeout), Clock::now() + kLifelinePatience));
  }
  try {
    confirmMembers(engine_, group_, timeout);
  } catch (const gloo::IoException&) {
    // A rank that is through may abort or shrink at once. This one needs its context to take part.
    const Engine::Guard guard(engine_);
    if (!group_.failure().aborted()) {
      throw;
    }
  }
}

void StartUp::connect(gloo::IStore& store, std::chrono::milliseconds timeout,
                      const std::string& runId) {
  if (group_.roster().size() == 1) {
    return;
  }
  const Deadline deadline = deadlineAfter(timeout);
  RecordStore recordStore(store, runId);
  std::vector<Record> records = Bootstrap(engine_, group_, publish(), recordStore, timeout).run();
  for (Record& record : records) {
    introduce(std::move(record));
  }
  // The barrier frees the store for deletion, and leaves O(log P) connections standing, over
  // which the first cause of a failure can reach every rank.
  using std::chrono::milliseconds;
  const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
  finish(deadline == kNever ? gloo::kNoTimeout : std::max(left, milliseconds(1)));
}

void StartUp::connect(StartUp& backing, std::chrono::milliseconds timeout) {
  oneHost = backing.metOnOneHost();
  const auto records = allgather(backing.engine_, backing.group_, padded(publish()), timeout);
  for (int other = 0; other < std::ssize(records); other++) {
    if (other != group_.roster().rank()) {
      introduce(other, records[other]);
    }
  }
  finish(timeout);
}

}  // namespace regloo
