#include "tests/chaos/player.h"

#include <unistd.h>

#include <csignal>
#include <ctime>
#include <list>
#include <thread>

#include "gloo/connect.h"
#include "gloo/log.h"
#include "kernels/workers.h"
#include "tests/support/allocations.h"

namespace regloo::chaos {
namespace {

using namespace std::chrono_literals;
using test::Exercise;

class Player {
 public:
  Player(const Scenario& scenario, int rank, Record& record)
      : scenario_(scenario), rank_(rank), record_(record), own_(record.ranks[rank]) {}

  void play(const std::string& directory) {
    std::this_thread::sleep_for(scenario_.lateness[rank_]);
    reach(-1);
    connect(directory);
    if (own_.connected) {
      perform(scenario_.steps);
      if (scenario_.endsInBarrier && !leaving()) {
        awaitFault();
        attempt(kWorld, Clock::now(), [&] { groups_[kWorld]->barrier(); });
      }
      if (scenario_.reaction == Reaction::Shrink) {
        shrink();
      }
    }
    own_.done = true;
    if (scenario_.reaction == Reaction::Stay || scenario_.reaction == Reaction::Shrink) {
      awaitOthers();
    }
    for (const Pending& call : failed_) {
      if (!call.exercise.correct()) {
        own_.wrongResult.set(call.exercise.describe() + " wrote to its buffer after it had thrown");
      }
    }
    if (scenario_.reaction == Reaction::Exit) {
      ::_exit(0);
    }
  }

  /// Takes the calls' buffers back, so that they can be destroyed.
  void close() {
    for (const auto& group : groups_) {
      if (group) {
        group->closeConnections();
      }
    }
  }

 private:
  struct Pending {
    Circle circle;
    Exercise exercise;
    Clock::time_point called = Clock::now();
    gloo::Work work{};
  };

  bool failed(Circle circle) const { return !own_.errors[circle].text.empty(); }
  bool leaving() const {
    return (scenario_.reaction == Reaction::Return || scenario_.reaction == Reaction::Exit) &&
           (failed(kWorld) || failed(kPart));
  }

  template <typename Action>
  bool attempt(Circle circle, Clock::time_point called, Action action) {
    try {
      action();
      return true;
    } catch (const gloo::IoException& exception) {
      if (Error& error = own_.errors[circle]; !failed(circle)) {
        error.called = called;
        error.thrown = Clock::now();
        error.text.set(exception.what());
      }
      if (scenario_.reaction == Reaction::Exit) {
        own_.done = true;
        ::_exit(0);
      }
      return false;
    }
  }

  void connect(const std::string& directory) {
    auto& world = groups_[kWorld];
    own_.connected = attempt(kWorld, Clock::now(), [&] {
      world = gloo::connect(scenario_.connectOptions(rank_, scenario_.size, directory));
    });
    if (own_.connected && scenario_.splits) {
      own_.missedSplit = !attempt(kWorld, Clock::now(), [&] {
        groups_[kPart] = world->split(scenario_.partOf[rank_], 0);
        // Its members may be held up in the world for a whole timeout.
        groups_[kPart]->setTimeout((scenario_.afflicted(rank_, kPart) ? 1 : 3) *
                                   scenario_.timeout());
      });
    }
  }

  void reach(int step) {
    own_.step = step;
    if (scenario_.cutsNetwork()) {
      record_.cued = record_.cued || (step == scenario_.cue && rank_ == scenario_.victim);
      // The firewall takes a while, and should find calls still going on.
      if (step >= 0 && record_.cued && record_.struck.load() == kNever) {
        std::this_thread::sleep_for(scenario_.fault == Fault::Outage ? 50ms : 3ms);
      }
    } else if (step == scenario_.cue && scenario_.doomed(rank_) &&
               scenario_.fault == Fault::Memory) {
      record_.struck = Clock::now();
      test::refuseAllocations(scenario_.delay.count() % 200, SIZE_MAX);
    } else if (step == scenario_.cue && scenario_.doomed(rank_)) {
      record_.struck = Clock::now() + scenario_.delay;
      signalSelfAt(scenario_.fault == Fault::Kill ? SIGKILL : SIGSTOP, record_.struck);
    }
  }

  // A victim holds up the barrier by itself. A partition needs both sides to wait.
  void awaitFault() const {
    if (scenario_.doomed(rank_) && scenario_.fault == Fault::Memory) {
      throw std::bad_alloc();
    }
    while (scenario_.doomed(rank_) ||
           (scenario_.cutsNetwork() && record_.struck.load() == kNever)) {
      std::this_thread::sleep_for(5ms);
    }
  }

  // A rank that stays goes on with those of its groups that still work.
  void perform(const std::vector<Step>& steps) {
    for (int index = 0; index < std::ssize(steps) && !leaving(); index++) {
      const Step& step = steps[index];
      if (step.circle != kRest) {
        reach(index);
      }
      if (groups_[step.circle] && !failed(step.circle)) {
        pending_.push_back({step.circle, Exercise(groups_[step.circle], step.kind, step.seed)});
        Pending& call = pending_.back();
        if (!attempt(call.circle, call.called,
                     [&] { call.work = call.exercise.start(step.spelling); })) {
          retireAsFailed(std::prev(pending_.end()));
        }
      }
      if (step.spelling != Exercise::Spelling::Async) {
        finishPending();
      }
    }
    finishPending();
  }

  void finishPending() {
    while (!pending_.empty()) {
      const Pending& call = pending_.front();
      if (!attempt(call.circle, call.called, [&] { call.work.wait(); })) {
        retireAsFailed(pending_.begin());
        continue;
      }
      if (++finished_ % 8 == 0) {
        call.exercise.scribbleFromChild();
      }
      if (!call.exercise.correct()) {
        own_.wrongResult.set(call.exercise.describe() + " gave a wrong result");
      }
      pending_.pop_front();
    }
  }

  void retireAsFailed(std::list<Pending>::iterator call) {
    call->exercise.reclaim();
    failed_.splice(failed_.end(), pending_, call);
  }

  void shrink() {
    // Others may have a timeout of their part to sit out first.
    groups_[kWorld]->setTimeout(3 * scenario_.timeout());
    try {
      groups_[kRest] = groups_[kWorld]->shrink();
    } catch (const gloo::IoException& error) {
      return own_.shrinkError.set(error.what());
    }
    for (const int member : groups_[kRest]->parentRanks()) {
      own_.membership |= 1U << member;
    }
    perform(scenario_.stepsAfterShrink);
  }

  void awaitOthers() const {
    for (int other = 0; other < scenario_.size; other++) {
      while (!scenario_.doomed(other) && !record_.ranks[other].done) {
        std::this_thread::sleep_for(100ms);
      }
    }
    while (scenario_.fault == Fault::Stop && !record_.resumed) {
      std::this_thread::sleep_for(20ms);
    }
  }

  const Scenario& scenario_;
  const int rank_;
  Record& record_;
  Testimony& own_;
  int finished_ = 0;
  std::list<Pending> pending_;
  std::list<Pending> failed_;
  std::array<std::shared_ptr<gloo::Context>, kCircles> groups_;
};

}  // namespace

void signalSelfAt(int signal, Clock::time_point when) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = signal;
  const auto nanoseconds = when.time_since_epoch() / 1ns;
  const itimerspec setting{{}, {nanoseconds / std::nano::den, nanoseconds % std::nano::den}};
  timer_t timer{};
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
      ::timer_settime(timer, TIMER_ABSTIME, &setting, nullptr) != 0) {
    throw std::system_error(errno, std::generic_category(), "timer");
  }
}

void play(const Scenario& scenario, int rank, const std::string& directory, Record& record) {
  Workers::assumeCores(scenario.hasWorkers ? 8 : 0);
  ::alarm(kHangTime.count());
  gloo::setLogCallback([](auto&&...) {});  // Many calls are slow here.
  Player player(scenario, rank, record);
  const bool starves = scenario.doomed(rank) && scenario.fault == Fault::Memory;
  if (starves) {
    ::close(STDERR_FILENO);
  }
  try {
    player.play(directory);
  } catch (const std::bad_alloc&) {
    if (!starves) {
      throw;
    }
    player.close();
  }
}

}  // namespace regloo::chaos
