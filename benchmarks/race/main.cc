// Times regloo and one peer in the same processes, in alternating turns, so that both meet the same
// machine. Usage, under the peer's launcher: race ROUNDS MILLISECONDS CELL...
//
// For each cell, rank 0 prints "time CELL RATIO", and then for regloo and for the peer: the
// microseconds of a call, its bytes over loopback, and the busy threads' loops in a microsecond.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <thread>

#include "trainer.h"
#include "workload.h"

namespace race {
namespace {

double now() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(time).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

double loopbackBytes() {
  std::ifstream counters("/proc/net/dev");
  for (std::string word; counters >> word && word != "lo:";) {
  }
  double bytes = 0;
  counters >> bytes;
  return bytes;
}

/// Threads that compute while it lives.
class Load {
 public:
  explicit Load(int threads) {
    for (int thread = 0; thread < threads; thread++) {
      threads_.emplace_back([this] {
        for (volatile uint64_t state = 1; !stopping_; loops_ += kStride) {
          for (int loop = 0; loop < kStride; loop++) {
            state = state * 6364136223846793005U + 1;
          }
        }
      });
    }
  }
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load() {
    stopping_ = true;
    for (std::thread& thread : threads_) {
      thread.join();
    }
  }

  double loops() const { return static_cast<double>(loops_); }

 private:
  static constexpr int kStride = 4096;

  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> loops_ = 0;
  std::vector<std::thread> threads_;
};

std::unique_ptr<Job> makeJob(Library& library, Place place, const Cell& cell) {
  if (cell.collective == Collective::Train) {
    return std::make_unique<Trainer>(library, place, cell);
  }
  return std::make_unique<Workload>(library, place, cell);
}

/// One library's turns at a cell.
class Contender {
 public:
  Contender(Library& library, Place place, const Cell& cell, double turn)
      : library_(library),
        job_(makeJob(library, place, cell)),
        size_(place.size),
        turn_(turn),
        busy_(cell.busy > 0) {
    batch(2 * size_);  // Opens connections and allocates scratch memory.
    const double each = batch(size_) / size_;
    calls_ = size_ * static_cast<int>(std::clamp(turn / each / size_, 1.0, 5000.0));
  }

  /// Returns the microseconds of a call.
  double takeTurn(const Load& load) {
    library_.barrier();
    const double start = now();
    crossed_ -= loopbackBytes();
    loops_ -= load.loops();
    double calls = calls_;
    double spent = 0;
    if (busy_) {
      // A fixed time, so that a stall counts for as long as it lasts.
      calls = 0;
      for (int more = size_; (spent = library_.max(now() - start)) < 12 * turn_;
           more += more / 4 + 1) {
        batch(more);
        calls += more;
      }
    } else {
      spent = batch(calls_);
    }
    loops_ += load.loops();
    crossed_ += loopbackBytes();
    elapsed_ += now() - start;
    allCalls_ += calls;
    return times_.emplace_back(spent / std::max(calls, 1.0));
  }

  void verify() const { job_->verify(); }
  double time() const { return busy_ ? library_.max(elapsed_) / allCalls_ : median(times_); }
  double crossed() const { return crossed_ / allCalls_; }
  /// Summed over the ranks, as the scheduler may favour any of them.
  double progress() const {
    auto rate = static_cast<float>(loops_ / elapsed_);
    library_.allreduce(&rate, &rate, 1);
    return rate;
  }

 private:
  /// The microseconds that the slowest rank takes.
  double batch(int calls) {
    double spent = 0;
    if (job_->refreshes()) {
      for (int call = 0; call < calls; call++) {
        job_->refresh();
        library_.max(0);
        const double start = now();
        job_->call();
        spent += now() - start;
      }
    } else {
      library_.max(0);
      const double start = now();
      for (int call = 0; call < calls; call++) {
        job_->call();
      }
      spent = now() - start;
    }
    return library_.max(spent);
  }

  Library& library_;
  std::unique_ptr<Job> job_;
  int size_;
  double turn_;
  bool busy_;
  int calls_ = 0;
  std::vector<double> times_;
  double allCalls_ = 0;
  double elapsed_ = 0;
  double crossed_ = 0;
  double loops_ = 0;
};

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3) {
    throw std::invalid_argument("expected ROUNDS MILLISECONDS COLLECTIVE:BYTES[:OPTION]...");
  }
  const int rounds = std::max(1, std::stoi(arguments[0]));
  const double turn = std::stod(arguments[1]) * 1000;
  Place place{};
  const auto peerLibrary = makePeer(place);
  const auto ourLibrary = makeRegloo(place);
  for (auto text = arguments.begin() + 2; text != arguments.end(); ++text) {
    const Cell cell(*text);
    Contender ours(*ourLibrary, place, cell, turn);
    Contender peer(*peerLibrary, place, cell, turn);
    const Load load(cell.busy);
    std::vector<double> ratios;
    // Large calls are long, and vary less.
    for (int round = 0; round < (cell.bytes > 1 << 25 ? (rounds + 2) / 3 : rounds); round++) {
      const double first = (round % 2 == 0 ? ours : peer).takeTurn(load);
      const double second = (round % 2 == 0 ? peer : ours).takeTurn(load);
      ratios.push_back(round % 2 == 0 ? second / first : first / second);
    }
    ours.verify();
    peer.verify();
    const std::array figures{ours.time(), ours.crossed(), ours.progress(),
                             peer.time(), peer.crossed(), peer.progress()};
    if (place.rank == 0) {
      std::printf("time %s %.3f", text->c_str(),
                  cell.busy > 0 ? figures[3] / figures[0] : median(ratios));
      for (const double figure : figures) {
        std::printf(" %.3f", figure);
      }
      std::puts("");
      std::fflush(stdout);
    }
  }
  peerLibrary->barrier();
}

}  // namespace
}  // namespace race

int main(int argc, char** argv) try {
  race::run({argv + 1, argv + argc});
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return EXIT_FAILURE;
}
