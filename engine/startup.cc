// How the ranks of a new group learn each other's records.

#include <algorithm>
#include <array>

#include "engine/attendee.h"
#include "engine/communicator.h"
#include "gloo/transport/address.h"

namespace regloo {

// A rank is called only by those that have its record.
Record Communicator::publish() {
  const Engine::Turn turn(*engine_);
  if (!published_ && !oneHost && size > 1) {
    turn.board().connector().openToNetwork();
    opensNetwork_ = true;
    group_->roster().refreshOwnRecord();
  }
  published_ = true;
  return group_->roster().ownRecord();
}

std::vector<char> Communicator::record() {
  constexpr size_t kRoom = gloo::transport::Address::kMaxByteSize;
  std::string bytes = encode(publish(), kRoom);
  bytes.resize(kRoom);
  return {bytes.begin(), bytes.end()};
}

void Communicator::introduce(int rank, std::span<const char> record) {
  introduce(decodeRecord({record.data(), record.size()}, rank));
}

void Communicator::introduce(Record record) {
  publish();
  const Engine::Turn turn(*engine_);
  Roster& roster = group_->roster();
  roster.introduce(std::move(record));
  if (roster.knowsAll() && std::exchange(opensNetwork_, false)) {
    // Otherwise it stays open for good, so that ranks which come late can learn of a failure.
    if (roster.topology().hostCount() == 1) {
      turn.board().connector().closeToNetwork();
    } else {
      roster.watchMembers();
    }
  }
}

bool Communicator::metOnOneHost() {
  const Engine::Turn turn(*engine_);
  return group_->roster().knowsAll() && group_->topology().hostCount() == 1;
}

void Communicator::confirmMembers(std::chrono::milliseconds timeout) {
  gloo::Call barrier;
  barrier.tag = kStartUpTag;  // So that errors count the user's calls from 1.
  run(barrier, timeout);
}

void Communicator::finishStartUp(std::chrono::milliseconds timeout) {
  // A firewall may drop them between ranks that will never need each other.
  constexpr std::chrono::seconds kLifelinePatience{1};
  {
    Engine::Turn turn(*engine_);
    turn.wait([&] { return !turn.board().connector().openingLifelines(); },
              std::min(deadlineAfter(timeout), Clock::now() + kLifelinePatience));
  }
  try {
    confirmMembers(timeout);
  } catch (const gloo::IoException&) {
    // A rank that is through may abort or shrink at once. This one needs its context to take part.
    const Engine::Turn turn(*engine_);
    if (!group_->aborted()) {
      throw;
    }
  }
}

void Communicator::connect(gloo::IStore& store, std::chrono::milliseconds timeout,
                           const std::string& runId) {
  if (size == 1) {
    return;
  }
  const Deadline deadline = deadlineAfter(timeout);
  Noticeboard board(store, runId);
  std::vector<Record> records = Attendee(*engine_, *group_, publish(), board, timeout).attend();
  for (Record& record : records) {
    introduce(std::move(record));
  }
  // The barrier frees the store for deletion, and leaves O(log P) connections standing, over
  // which the first cause of a failure can reach every rank.
  using std::chrono::milliseconds;
  const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
  finishStartUp(deadline == kNever ? gloo::kNoTimeout : std::max(left, milliseconds(1)));
}

void Communicator::connect(Communicator& backing, std::chrono::milliseconds timeout) {
  std::array<char, kMostRecordBytes> own{};
  oneHost = backing.metOnOneHost();
  std::ranges::copy(encode(publish()), own.begin());
  const auto records = backing.allgather(own, timeout);
  for (int other = 0; other < size; other++) {
    if (other != rank) {
      introduce(other, records[other]);
    }
  }
  finishStartUp(timeout);
}

}  // namespace regloo
