#include "kernels/workers.h"

#include <sched.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "common/deadline.h"
#include "common/settings.h"
#include "gloo/common/logging.h"
#include "os/descriptor.h"
#include "os/thread.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

constexpr int kUsualThreads = 4;
// The pieces of one transfer come closer together than this.
constexpr auto kPollTime = 500us;
// A part that takes so much longer than the caller's own has lost its core to a computation.
constexpr auto kLongWait = 2ms;
constexpr auto kAbstention = 50ms;

struct Job {
  void perform(size_t part) noexcept {
    try {
      call(work, part);
    } catch (...) {
      if (!failed.exchange(true)) {
        error = std::current_exception();
      }
    }
    unfinished--;
  }

  const void* work;
  void (*call)(const void*, size_t);
  std::atomic<size_t> unfinished;
  std::atomic<bool> failed = false;
  std::exception_ptr error = nullptr;
};

class Team {
 public:
  void acquire() {
    const int most = readNumber(kThreadsSetting, Workers::kMostThreads).value_or(kUsualThreads);
    const std::lock_guard guard(use_);
    if (leases_++ == 0) {
      most_ = std::max(most, 1);
    }
  }

  void release() {
    const std::lock_guard guard(use_);
    if (--leases_ > 0) {
      return;
    }
    width = 1;
    {
      const std::lock_guard sleepers(sleep_);
      stopping_ = true;
    }
    wanted_.notify_all();
    for (; !threads_.empty(); threads_.pop_back()) {
      threads_.back().join();
    }
    stopping_ = false;
  }

  // Half the cores stay with the program.
  void noteCores(int cores) {
    const std::lock_guard guard(use_);
    most_ = std::clamp(cores / 2, 1, most_);
    width = most_;
  }

  /// Returns false, with nothing done, if the workers cannot help now.
  bool share(Job& job) {
    const std::unique_lock use(use_, std::try_to_lock);
    const auto start = Clock::now();
    if (!use || start < sharesFrom_ || !hire()) {
      return false;
    }
    job_ = &job;
    unclaimed_ = job.unfinished.load();
    if (asleep_ > 0) {
      const std::lock_guard sleepers(sleep_);
      wanted_.notify_all();
    }
    help();
    const auto ownEnd = Clock::now();
    while (job.unfinished > 0) {
      ::sched_yield();
    }
    if (const auto now = Clock::now(); now - ownEnd > kLongWait + (ownEnd - start)) {
      sharesFrom_ = now + kAbstention;
    }
    return true;
  }

  std::atomic<size_t> width = 1;
  const uint32_t generation = forkGeneration();

 private:
  bool hire() {
    try {
      threads_.reserve(width);
      while (threads_.size() + 1 < width) {
        threads_.push_back(startThread("regloo-worker", [this] { serve(); }));
      }
    } catch (const gloo::IoException& error) {
      GLOO_INFO("Large transfers go on with fewer threads. ", error.what());
      width = most_ = static_cast<int>(threads_.size()) + 1;
    }
    return width > 1;
  }

  // `job_` may be read only by one that has claimed a part, which keeps it from ending.
  bool help() {
    bool helped = false;
    for (size_t left = unclaimed_; left > 0;) {
      if (unclaimed_.compare_exchange_weak(left, left - 1)) {
        job_->perform(left - 1);
        helped = true;
        left = unclaimed_;
      }
    }
    return helped;
  }

  void serve() {
    for (auto lastWork = Clock::now(); !stopping_;) {
      if (help()) {
        lastWork = Clock::now();
      } else if (Clock::now() - lastWork < kPollTime) {
        ::sched_yield();
      } else {
        std::unique_lock sleepers(sleep_);
        asleep_++;
        wanted_.wait(sleepers, [this] { return stopping_ || unclaimed_ > 0; });
        asleep_--;
        lastWork = Clock::now();
      }
    }
  }

  std::mutex use_;
  size_t leases_ = 0;
  int most_ = 1;
  Clock::time_point sharesFrom_;
  std::vector<std::thread> threads_;

  Job* job_ = nullptr;
  std::atomic<size_t> unclaimed_ = 0;

  std::mutex sleep_;
  std::condition_variable wanted_;
  std::atomic<int> asleep_ = 0;
  std::atomic<bool> stopping_ = false;
};

// Never destroyed, as engines may outlive `main`. A forked child has none of its threads.
std::atomic<Team*> team = nullptr;
std::atomic<int> assumedCores = 0;

}  // namespace

Workers::Lease::Lease() {
  Team* present = team;
  if (present == nullptr || present->generation != forkGeneration()) {
    if (auto fresh = std::make_unique<Team>(); team.compare_exchange_strong(present, fresh.get())) {
      present = fresh.release();
    }
  }
  present->acquire();
}

Workers::Lease::~Lease() {
  team.load()->release();
}

void Workers::noteCores(int cores) {
  team.load()->noteCores(assumedCores != 0 ? assumedCores.load() : cores);
}

void Workers::assumeCores(int cores) {
  assumedCores = cores;
}

size_t Workers::width() {
  const Team* const present = team;
  return present != nullptr ? present->width.load(std::memory_order_relaxed) : 1;
}

void Workers::run(size_t parts, const void* work, void (*call)(const void*, size_t)) {
  Job job{work, call, parts};
  if (parts < 2 || width() == 1 || !team.load()->share(job)) {
    for (size_t part = 0; part < parts; part++) {
      call(work, part);
    }
  } else if (job.error) {
    std::rethrow_exception(job.error);
  }
}

}  // namespace regloo
