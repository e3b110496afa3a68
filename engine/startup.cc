// How the ranks of a new group learn each other's records.

#include <algorithm>
#include <array>
#include <tuple>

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
  run(gloo::Call{}, deadline == kNever ? gloo::kNoTimeout : std::max(left, milliseconds(1)));
}

template <typename T>
std::vector<T> Communicator::allgather(const T& own, std::chrono::milliseconds timeout) {
  std::vector<T> all(size);
  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allgather;
  call.setElementType<T>();
  call.input = &own;
  call.output = all.data();
  call.count = 1;
  run(call, timeout);
  return all;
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
  run(gloo::Call{}, timeout);
}

std::unique_ptr<Communicator> Communicator::split(int color, int key,
                                                  std::chrono::milliseconds timeout) {
  struct Choice {
    int color;
    int key;
    int rank;
  };
  std::vector<Choice> chosen = allgather(Choice{color, key, rank}, timeout);
  std::erase_if(chosen, [&](const Choice& other) { return other.color != color; });
  std::sort(chosen.begin(), chosen.end(), [](const Choice& a, const Choice& b) {
    return std::tie(a.key, a.rank) < std::tie(b.key, b.rank);
  });

  // A group must exist before anyone learns its number, or early frames would be dropped.
  std::unique_ptr<Communicator> child;
  uint32_t number = 0;
  if (color >= 0) {
    const auto own = std::find_if(chosen.begin(), chosen.end(),
                                  [&](const Choice& other) { return other.rank == rank; });
    child = std::make_unique<Communicator>(engine_, own - chosen.begin(), chosen.size());
    number = child->group_->number();
  }
  const std::vector<uint32_t> numbers = allgather(number, timeout);
  if (child) {
    const Engine::Turn turn(*engine_);
    Roster& roster = child->group_->roster();
    for (int member = 0; member < child->size; member++) {
      Record record = group_->roster().recordOf(chosen[member].rank);
      record.rank = member;
      record.size = child->size;
      record.group = numbers[chosen[member].rank];
      roster.introduce(std::move(record));
    }
    if (group_->topology().crowded()) {
      roster.assumeCrowded();
    }
  }
  return child;
}

}  // namespace regloo
