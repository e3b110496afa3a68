#include "engine/net/rma/rma_memory.h"

#include <bit>
#include <cstring>

namespace regloo {
namespace {

constexpr size_t kMostLandings = 16;

}  // namespace

uint64_t checksumOf(std::span<const char> bytes) {
  constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;
  uint64_t sum = 0;
  for (size_t at = 0; at < bytes.size(); at += sizeof sum) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
    sum = std::rotl((sum ^ word) * kMultiplier, 29);
  }
  return sum >> 2 | 1;
}

void CallBuffers::set(Role role, const char* data, size_t size) {
  if (ranges_[role].data != data || ranges_[role].size != size) {
    ranges_[role] = {data, size, nullptr};
  }
}

Pinnable* CallBuffers::find(const char* data, size_t size, bool toWrite) {
  for (Range& range : ranges_) {
    const size_t offset =
        reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(range.data);
    const bool writable = &range != &ranges_[kInput];
    if (offset < range.size && size <= range.size - offset && (writable || !toWrite)) {
      if (!range.memory) {
        range.memory = std::make_shared<Pinnable>(
            Pinnable{const_cast<char*>(range.data), range.size, writable, false, {}});
      }
      return range.memory.get();
    }
  }
  return nullptr;
}

RmaSpan RmaMemory::find(const char* data, size_t size, bool toWrite, Lending lending,
                        CallBuffers* buffers) {
  heap::Span span(data, size);
  if (char* const alias = span && lending != Lending::None ? span.alias() : nullptr) {
    const heap::Span whole = span.whole();
    Allocation& allocation = allocations_[whole.offset()];
    if (allocation.lifetime.expired()) {
      allocation = {span.lifetime(), std::make_shared<Pinnable>(
                                         Pinnable{whole.alias(), whole.size(), true, true, {}})};
    }
    return {allocation.memory.get(), alias, std::move(span), allocation.memory};
  }
  if (lending == Lending::Any && buffers != nullptr) {
    return {buffers->find(data, size, toWrite), const_cast<char*>(data)};
  }
  return {};
}

RmaMemory::Landing RmaMemory::takeLanding(bool isFirst) {
  Landing landing;
  if (inUse_ < (isFirst ? kMostLandings : kMostLandings / 2)) {
    if (idle_.empty()) {
      idle_.push_back(heap::allocate(kReadPieceBytes));
    }
    landing.splice(landing.end(), idle_, idle_.begin());
    inUse_++;
  }
  return landing;
}

void RmaMemory::giveBack(Landing& landing, bool reusable) noexcept {
  inUse_ -= landing.size();
  if (reusable) {
    idle_.splice(idle_.begin(), landing);
  }
  landing.clear();
}

void RmaMemory::forgetFreed() {
  std::erase_if(allocations_, [](const auto& entry) { return entry.second.lifetime.expired(); });
}

}  // namespace regloo
