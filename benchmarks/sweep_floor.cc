// The bare mechanism with no library around it: no matching, checks, timeouts or second caller.
// It estimates how fast an allreduce can be here.
// Usage: sweep_floor shm|tcp RANKS MILLISECONDS CELL...

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "sweep.h"

namespace {

// What these calls open lasts as long as the process.
int check(int result, const char* call) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
  return result;
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Every rank publishes a piece and reduces everyone's.
class SharedMemory {
 public:
  explicit SharedMemory(int size) {
    void* memory = mmap(nullptr, sizeof(Slots) * size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(memory == MAP_FAILED ? -1 : 0, "mmap");
    slots_ = static_cast<Slots*>(memory);
  }

  void join(sweep::Place place) {
    place_ = place;
    oversubscribed_ = !sweep::bindToCore(place);
  }

  template <typename Op>
  void allreduce(const float* in, float* out, size_t count, Op op) {
    for (size_t at = 0; at < count; at += kPiece) {
      const size_t length = std::min(kPiece, count - at);
      Slot& mine = slots_[place_.rank][++step_ % 2];
      std::copy_n(in + at, length, mine.data.data());
      mine.step.store(step_, std::memory_order_release);
      for (int hop = 1; hop < place_.size; hop++) {
        const float* left = (hop == 1 ? in : out) + at;
        std::transform(left, left + length, await((place_.rank + hop) % place_.size), out + at, op);
      }
    }
  }

 private:
  static constexpr size_t kPiece = 16384;
  struct alignas(128) Slot {
    std::atomic<uint64_t> step;
    std::array<float, kPiece> data;
  };
  using Slots = std::array<Slot, 2>;  // One may still be being read while the other is written.

  const float* await(int peer) const {
    const Slot& slot = slots_[peer][step_ % 2];
    while (slot.step.load(std::memory_order_acquire) < step_) {
      if (oversubscribed_) {
        sched_yield();
      } else {
        relax();
      }
    }
    return slot.data.data();
  }

  Slots* slots_ = nullptr;
  sweep::Place place_{};
  bool oversubscribed_ = false;
  uint64_t step_ = 0;
};

// Two ranks swap pieces over one polled socket.
class Tcp {
 public:
  Tcp() {
    sockaddr_in loopback{};
    loopback.sin_family = AF_INET;
    loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* address = reinterpret_cast<sockaddr*>(&loopback);
    socklen_t length = sizeof loopback;
    const int listener = check(socket(AF_INET, SOCK_STREAM, 0), "socket");
    check(bind(listener, address, length), "bind");
    check(listen(listener, 1), "listen");
    check(getsockname(listener, address, &length), "getsockname");
    ends_[0] = check(socket(AF_INET, SOCK_STREAM, 0), "socket");
    check(connect(ends_[0], address, length), "connect");
    ends_[1] = check(accept(listener, nullptr, nullptr), "accept");
  }

  void join(sweep::Place place) {
    sweep::bindToCore(place);
    socket_ = ends_.at(place.rank);
    const int on = 1;
    check(setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  }

  template <typename Op>
  void allreduce(const float* in, float* out, size_t count, Op op) {
    for (size_t at = 0; at < count; at += kPiece) {
      const size_t length = std::min(kPiece, count - at);
      exchange(reinterpret_cast<const char*>(in + at), reinterpret_cast<char*>(theirs_.data()),
               length * sizeof(float));
      std::transform(in + at, in + at + length, theirs_.data(), out + at, op);
    }
  }

 private:
  static constexpr size_t kPiece = 65536;

  void exchange(const char* mine, char* theirs, size_t bytes) const {
    for (size_t sent = 0, got = 0; sent < bytes || got < bytes;) {
      if (sent < bytes) {
        sent += std::max<ssize_t>(0, send(socket_, mine + sent, bytes - sent, MSG_DONTWAIT));
      }
      if (got < bytes) {
        got += std::max<ssize_t>(0, recv(socket_, theirs + got, bytes - got, MSG_DONTWAIT));
      }
    }
  }

  std::array<int, 2> ends_{};
  int socket_ = -1;
  std::vector<float> theirs_ = std::vector<float>(kPiece);
};

// Returns in every process, with its rank.
int forkRanks(int size) {
  for (int rank = 1; rank < size; rank++) {
    if (check(fork(), "fork") == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      return rank;
    }
  }
  return 0;
}

template <typename Link>
class Floor final : public sweep::Library {
 public:
  explicit Floor(Link& link) : link_(link) {}

  double max(double value) override {
    const auto mine = static_cast<float>(value);
    float most = 0;
    link_.allreduce(&mine, &most, 1, [](float a, float b) { return std::max(a, b); });
    return most;
  }
  void allreduce(void* in, void* out, size_t count) override {
    link_.allreduce(static_cast<float*>(in), static_cast<float*>(out), count, std::plus<>());
  }

 private:
  Link& link_;
};

template <typename Link>
void runRanks(Link link, int size, const std::vector<std::string>& arguments) {
  const sweep::Place place{forkRanks(size), size};
  link.join(place);
  Floor<Link> library(link);
  sweep::run(library, place, arguments);
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) {
      throw std::runtime_error("another rank failed");
    }
  }
}

void runFloor(const std::vector<std::string>& arguments) {
  const int size = arguments.size() > 2 ? std::stoi(arguments[1]) : 0;
  if (size >= 2 && arguments[0] == "shm") {
    runRanks(SharedMemory(size), size, {arguments.begin() + 2, arguments.end()});
  } else if (size == 2 && arguments[0] == "tcp") {
    runRanks(Tcp(), size, {arguments.begin() + 2, arguments.end()});
  } else {
    throw std::invalid_argument("the arguments begin with 'shm RANKS' or 'tcp 2'");
  }
}

}  // namespace

int main(int argc, char** argv) {
  return sweep::guardedMain(argc, argv, runFloor);
}
