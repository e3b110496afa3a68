// The ways in which one core can hand a buffer to another, with no library around them: the limit
// for the collectives that only copy. Two threads stand for the ranks.

#include <sys/uio.h>
#include <unistd.h>

#include <cstdio>

#include "benchmarks/sweep_cores.h"
#include "engine/combiner.h"
#include "transport/shm/pool.h"

namespace {

using regloo::shm::Pool;

enum class Way : uint8_t { Cache, Memory, Kernel };

constexpr std::array kWays{std::pair{Way::Cache, "Two copies, from cache to cache"},
                           std::pair{Way::Memory, "Two copies, through memory"},
                           std::pair{Way::Kernel, "One copy, by `process_vm_readv`"}};
constexpr std::array kSizes{size_t{64} << 10, size_t{1} << 20, size_t{16} << 20};
constexpr size_t kSlots = 3;
constexpr size_t kBytesInAll = size_t{256} << 20;

class Counter {
 public:
  void set(size_t value) { value_.store(value, std::memory_order_release); }
  void await(size_t value) const {
    while (value_.load(std::memory_order_acquire) < value) {
    }
  }

 private:
  alignas(128) std::atomic<size_t> value_ = 0;
};

class Transfer {
 public:
  Transfer(Way way, size_t size) : way_(way), size_(size) {
    std::memset(source_.reserve(size), 1, size);
    std::memset(destination_.reserve(size), 0, size);
    slots_.reserve(kSlots * Pool::kStride);
  }

  /// The median, in microseconds, or 0 if the kernel refuses.
  double time(bool rewritten) {
    std::vector<double> times(kBytesInAll / size_);
    std::thread receiver([&] {
      sweep::bindThreadTo(sweep::allowedCores()[1]);
      for (size_t turn = 1, piece = 0; turn <= times.size(); turn++) {
        begun_.await(turn);
        way_ == Way::Kernel ? pull() : receive(piece);
        ended_.set(turn);
      }
    });
    for (size_t turn = 1, piece = 0; turn <= times.size(); turn++) {
      if (rewritten) {
        std::memset(source_.data(), static_cast<int>(turn), size_);
      }
      const double start = sweep::nowMicroseconds();
      begun_.set(turn);
      if (way_ != Way::Kernel) {
        send(piece);
      }
      ended_.await(turn);
      times[turn - 1] = sweep::nowMicroseconds() - start;
    }
    receiver.join();
    if (!refused_ && std::memcmp(source_.data(), destination_.data(), size_) != 0) {
      throw std::runtime_error("wrong result");
    }
    std::ranges::sort(times);
    return refused_ ? 0 : times[times.size() / 2];
  }

 private:
  size_t pieceBytes() const { return std::min(size_, Pool::kSlotBytes); }

  void send(size_t& piece) {
    for (size_t at = 0; at < size_; at += pieceBytes()) {
      read_.await(std::max(piece + 1, kSlots) - kSlots);
      Pool::fill(slots_.data(), piece % kSlots, {source_.data() + at, pieceBytes()},
                 way_ == Way::Memory);
      written_.set(++piece);
    }
  }

  void receive(size_t& piece) {
    for (size_t at = 0; at < size_; at += pieceBytes()) {
      written_.await(piece + 1);
      const char* const slot = slots_.data() + Pool::offsetOf(piece % kSlots, 0);
      if (size_ >= regloo::kUncachedBytes) {
        regloo::copyPastCache(destination_.data() + at, slot, pieceBytes());
      } else {
        std::memcpy(destination_.data() + at, slot, pieceBytes());
      }
      read_.set(++piece);
    }
  }

  void pull() {
    const iovec to{destination_.data(), size_};
    const iovec from{source_.data(), size_};
    refused_ |= ::process_vm_readv(process_, &to, 1, &from, 1, 0) != static_cast<ssize_t>(size_);
  }

  Counter begun_;
  Counter ended_;
  Counter written_;
  Counter read_;
  Way way_;
  size_t size_;
  pid_t process_ = ::getpid();
  bool refused_ = false;
  regloo::AlignedBuffer source_;
  regloo::AlignedBuffer destination_;
  regloo::AlignedBuffer slots_;
};

}  // namespace

int main() try {
  if (!sweep::bindToCore({0, 2})) {
    throw std::runtime_error("this needs two cores");
  }
  std::puts("| Microseconds | Source | 64 KiB | 1 MiB | 16 MiB | Core to core, ns |");
  std::puts("|---|---|--:|--:|--:|--:|");
  for (const bool rewritten : {false, true}) {
    for (const auto& [way, name] : kWays) {
      std::printf("| %s | %s |", name, rewritten ? "Just written" : "Unchanged");
      for (const size_t size : kSizes) {
        const double time = Transfer(way, size).time(rewritten);
        time > 0 ? std::printf(" %.1f |", time) : std::printf(" forbidden |");
      }
      std::printf(" %.0f |\n", sweep::coreDistance());
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "copies: %s\n", error.what());
  return 1;
}
