// The launcher is two processes. The one that the user started only relays signals; its child,
// the supervisor, owns the ranks. So even SIGKILL leaves someone to clean up.

#include "tools/run/launch.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <iostream>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "gloo/common/string.h"
#include "tools/run/output.h"
#include "tools/run/rank.h"
#include "tools/run/system.h"

namespace regloo::tools {

namespace {

using Clock = std::chrono::steady_clock;
using gloo::MakeString;

constexpr int kSignalStatusBase = 128;
// How long a process may outlive the ranks that started it: a `tee` needs a moment to finish.
constexpr std::chrono::seconds kLinger{1};

int shellStatus(int waitStatus) {
  return WIFSIGNALED(waitStatus) ? kSignalStatusBase + WTERMSIG(waitStatus)
                                 : WEXITSTATUS(waitStatus);
}

std::string describeEnd(int waitStatus) {
  if (!WIFSIGNALED(waitStatus)) {
    return MakeString("exited with status ", WEXITSTATUS(waitStatus));
  }
  return "was killed by " + describeSignal(WTERMSIG(waitStatus));
}

sigset_t watchedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGUSR1, SIGUSR2}) {
    sigaddset(&signals, signal);
  }
  struct sigaction hangUp {};
  sigaction(SIGHUP, nullptr, &hangUp);
  if (hangUp.sa_handler != SIG_IGN) {  // It is ignored under nohup.
    sigaddset(&signals, SIGHUP);
  }
  return signals;
}

class Supervisor {
 public:
  Supervisor(const LaunchOptions& options, const sigset_t& signals)
      : options_(options),
        signals_(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "watch for signals") {
    // Orphans of the ranks become ours, and so stay among the descendants.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }

  int run() {
    for (int rank = 0; rank < options_.ranks && !failed_; rank++) {
      start({rank});
    }
    while (!ranks_.empty() || !descendants().empty()) {
      if (ranks_.empty() && !deadline_ && phase_ == Phase::Running) {
        deadline_ = Clock::now() + kLinger;
      }
      step();
    }
    output_.closeSources();
    // A reader may take its time, unless we were told to stop.
    phase_ = Phase::Flushing;
    deadline_.reset();
    while (!output_.flushed() && !(deadline_ && Clock::now() >= *deadline_)) {
      if (interrupted_ && !deadline_) {
        deadline_ = Clock::now() + kLinger;
      }
      step();
    }
    return status_;
  }

 private:
  enum class Phase { Running, Terminating, Killing, Flushing };

  struct End {
    pid_t pid;
    Rank rank;
    int waitStatus;
  };

  void start(const Rank& rank) {
    try {
      ranks_.emplace(startRank(options_, rank, store_.path(), output_), rank);
    } catch (const CommandError& error) {
      fail(error.status(), error.what());
    } catch (const std::exception& error) {
      fail(EXIT_FAILURE, error.what());
    }
  }

  void step() {
    std::vector<pollfd> interests = output_.interests();
    interests.push_back({signals_.get(), POLLIN, 0});
    poll(interests.data(), interests.size(), millisecondsLeft());

    readSignals();
    output_.advance();
    if (output_.error() == EPIPE) {
      fail(kSignalStatusBase + SIGPIPE, "");  // As after `| head`, which needs no comment.
    } else if (output_.error() != 0) {
      fail(EXIT_FAILURE, MakeString("cannot write the output: ", std::strerror(output_.error())));
    }
    if (phase_ == Phase::Killing) {
      signalAll(SIGKILL);  // Again, for whatever was forked during the last round.
    } else if (millisecondsLeft() == 0) {
      if (phase_ == Phase::Running && !ranks_.empty()) {
        output_.say("the job has ended; stopping the restarted ranks that still run");
      }
      escalate();
    }
  }

  int millisecondsLeft() const {
    if (!deadline_) {
      return -1;
    }
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now());
    return std::max(0, static_cast<int>(left.count()));
  }

  void readSignals() {
    signalfd_siginfo info{};
    while (read(signals_.get(), &info, sizeof info) == sizeof info) {
      const int signal = static_cast<int>(info.ssi_signo);
      if (signal == SIGCHLD) {
        // The signal names the first child to end, which may be why the others did.
        reap(static_cast<pid_t>(info.ssi_pid));
      } else if (signal == SIGUSR1 || signal == SIGUSR2) {
        // Not to their children, most of which would die of it.
        for (const auto& [pid, rank] : ranks_) {
          kill(pid, signal);
        }
      } else if (signal != SIGPIPE) {
        interrupted_ = true;
        fail(kSignalStatusBase + signal, "stopping the ranks on " + describeSignal(signal));
      }
    }
  }

  // All are collected before any is judged, so that none is restarted to join the dead.
  void reap(pid_t first) {
    std::vector<End> ends;
    for (const pid_t which : {first, -1}) {
      int waitStatus = 0;
      for (pid_t pid = 0; (pid = waitpid(which, &waitStatus, WNOHANG)) > 0;) {
        if (const auto rank = ranks_.extract(pid)) {
          ends.push_back({pid, rank.mapped(), waitStatus});
        }
      }
    }
    if (std::ranges::count(ends, 0, &End::waitStatus) > 0) {
      noteSuccess();
    }
    for (const End& end : ends) {
      if (end.waitStatus != 0) {
        handleFailure(end);
      }
    }
  }

  // Newcomers that are left alone are waiting for a job that will never admit them.
  bool jobRuns() const {
    return !std::ranges::all_of(ranks_, [](const auto& rank) { return rank.second.isOutside(); });
  }

  void noteSuccess() {
    if (phase_ == Phase::Running && !jobEnded_ && !jobRuns()) {
      jobEnded_ = true;
      if (!ranks_.empty()) {
        deadline_ = Clock::now() + options_.grace;
      }
    }
  }

  void handleFailure(const End& end) {
    const std::string news =
        MakeString("rank ", end.rank.number, " (pid ", end.pid, ") ", describeEnd(end.waitStatus));
    if (jobEnded_ && end.rank.isOutside()) {
      if (phase_ == Phase::Running) {
        output_.say(news + "; it was restarted, and the job has ended without it");
      }
    } else if (!failed_ && !jobEnded_ && jobRuns() && restarts_ < options_.restarts) {
      restarts_++;
      output_.say(MakeString(news, "; starting it again as a newcomer (restart ", restarts_, " of ",
                             options_.restarts, ")"));
      start({end.rank.number, store_.path() / MakeString("admitted-", restarts_)});
    } else if (options_.keepGoing && !failed_ && (ranks_.empty() || jobRuns())) {
      noteStatus(shellStatus(end.waitStatus));
      output_.say(news + (ranks_.empty() ? "" : "; the other ranks go on"));
    } else {
      fail(shellStatus(end.waitStatus),
           news + (ranks_.empty() ? "" : "; stopping the other ranks"));
    }
  }

  void noteStatus(int status) { status_ = status_ != 0 ? status_ : status; }

  // Only the first failure counts: later ones are its effects.
  void fail(int status, const std::string& message) {
    if (std::exchange(failed_, true)) {
      return;
    }
    noteStatus(status);
    if (!message.empty()) {
      output_.say(message);
    }
    if (phase_ == Phase::Running) {
      escalate();
    }
  }

  void escalate() {
    if (phase_ == Phase::Running) {
      phase_ = Phase::Terminating;
      deadline_ = Clock::now() + options_.grace;
      signalAll(SIGTERM);
      signalAll(SIGCONT);  // A stopped process would not see it.
    } else if (phase_ == Phase::Terminating) {
      phase_ = Phase::Killing;
      deadline_.reset();
      for (const auto& [pid, rank] : ranks_) {
        output_.say(MakeString("rank ", rank.number, " (pid ", pid, ") is still running ",
                               options_.grace.count(), " ms after SIGTERM; killing it"));
      }
      signalAll(SIGKILL);
    }
  }

  void signalAll(int signal) const {
    const std::vector<pid_t> found = descendants();
    std::set<pid_t> processes(found.begin(), found.end());
    for (const auto& [pid, rank] : ranks_) {
      processes.insert(pid);
    }
    for (const pid_t pid : processes) {
      kill(pid, signal);
    }
  }

  const LaunchOptions& options_;
  File signals_;
  TemporaryDirectory store_;
  Output output_;
  std::map<pid_t, Rank> ranks_;  // Those still running.
  int restarts_ = 0;
  bool jobEnded_ = false;  // It ended well, and only newcomers are left.
  Phase phase_ = Phase::Running;
  std::optional<Clock::time_point> deadline_;
  bool interrupted_ = false;
  bool failed_ = false;
  int status_ = 0;
};

int relaySignals(pid_t supervisor, const sigset_t& signals) {
  int waitStatus = 0;
  while (waitpid(supervisor, &waitStatus, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal > 0 && signal != SIGCHLD) {
      kill(supervisor, signal);
    }
  }
  if (WIFSIGNALED(waitStatus)) {
    std::cerr << "regloo: the process that supervises the ranks " << describeEnd(waitStatus)
              << "\n";
  }
  return shellStatus(waitStatus);
}

}  // namespace

int launch(const LaunchOptions& options) {
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, exit statuses would be lost.
  const sigset_t signals = watchedSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);

  const pid_t supervisor = forkTiedChild(SIGTERM);
  return supervisor == 0 ? Supervisor(options, signals).run() : relaySignals(supervisor, signals);
}

}  // namespace regloo::tools
