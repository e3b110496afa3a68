// How the ranks of a new group learn each other's records.

#include <algorithm>
#include <array>

#include "engine/attendee.h"
#include "engine/communicator.h"
#include "gloo/transport/address.h"

namespace regloo {

std::vector<char> Communicator::record() {
  constexpr size_t kRoom = gloo::transport::Address::kMaxByteSize;
  const Engine::Turn turn(*engine_);
  std::string bytes = encode(group_->roster().ownRecord(), kRoom);
  bytes.resize(kRoom);
  return {bytes.begin(), bytes.end()};
}

void Communicator::introduce(int rank, std::span<const char> record) {
  Record decoded = decodeRecord({record.data(), record.size()}, rank);
  const Engine::Turn turn(*engine_);
  group_->roster().introduce(std::move(decoded));
}

void Communicator::finishStartUp(std::chrono::milliseconds timeout) {
  gloo::Call barrier;
  barrier.tag = kStartUpTag;  // So that errors count the user's calls from 1.
  try {
    run(barrier, timeout);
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
  std::vector<Record> records = Attendee(*engine_, *group_, board, timeout).attend();
  {
    const Engine::Turn turn(*engine_);
    for (Record& record : records) {
      group_->roster().introduce(std::move(record));
    }
  }
  // The barrier frees the store for deletion, and leaves O(log P) connections standing, over
  // which the first cause of a failure can reach every rank.
  using std::chrono::milliseconds;
  const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
  finishStartUp(deadline == kNever ? gloo::kNoTimeout : std::max(left, milliseconds(1)));
}

void Communicator::connect(Communicator& backing, std::chrono::milliseconds timeout) {
  std::array<char, kMostRecordBytes> own{};
  {
    const Engine::Turn turn(*engine_);
    std::ranges::copy(encode(group_->roster().ownRecord()), own.begin());
  }
  const auto records = backing.allgather(own, timeout);
  for (int other = 0; other < size; other++) {
    if (other != rank) {
      introduce(other, records[other]);
    }
  }
  finishStartUp(timeout);
}

}  // namespace regloo
