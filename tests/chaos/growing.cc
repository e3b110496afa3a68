#include "tests/chaos/growing.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "tests/chaos/player.h"
#include "tests/support/ranks.h"
#include "tests/support/temp_directory.h"

namespace regloo::chaos {
namespace {

using test::Context;

class Grower {
 public:
  Grower(const Scenario& scenario, int process) : scenario_(scenario), process_(process) {}

  /// Returns the processes in the order of their final ranks.
  std::vector<int> play(const std::string& directory, std::atomic<int>& connected) {
    gloo::ConnectOptions options =
        scenario_.connectOptions(process_, scenario_.founders, directory);
    options.timeout = kHangTime / 2;  // Every failure here is prompt.
    if (process_ < scenario_.founders) {
      world_ = gloo::connect(options);
      connected++;
    }
    while (connected < scenario_.founders) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (!world_) {
      std::this_thread::sleep_for(10 * scenario_.lateness[process_]);
      reach(scenario_.cue);
      world_ = gloo::join(options);
    }
    for (int round = 0;; round++) {
      try {
        if (std::vector<int> members = exercise(); isFinal(members)) {
          return members;
        }
        reach(round);
        world_ = world_->grow();
      } catch (const gloo::IoException& error) {
        if (error.code() == gloo::ErrorCode::Timeout || error.code() == gloo::ErrorCode::Mismatch) {
          throw;
        }
        world_ = world_->shrink();
      }
    }
  }

 private:
  void reach(int round) {
    if (process_ == scenario_.victim && round >= scenario_.cue && !std::exchange(doomed_, true)) {
      signalSelfAt(SIGKILL, Clock::now() + scenario_.delay);
    }
  }

  std::vector<int> exercise() {
    std::vector<int> members(world_->size);
    world_->allgather(&process_, members.data(), 1);
    const Step& step = scenario_.steps[members.size() % scenario_.steps.size()];
    test::Exercise call(world_, step.kind, step.seed);
    call.start(step.spelling).wait();
    GLOO_ENFORCE(call.correct(), call.describe(), " gave a wrong result");
    return members;
  }

  bool isFinal(const std::vector<int>& members) const {
    return std::ssize(members) == scenario_.size - 1 &&
           std::ranges::count(members, scenario_.victim) == 0;
  }

  const Scenario& scenario_;
  const int process_;
  Context world_;
  bool doomed_ = false;
};

}  // namespace

Verdict tryGrowing(const Scenario& scenario, std::string& objections) {
  const test::TempDirectory directory;
  const Shared<std::atomic<int>> connected;
  const Shared<Text> orders(scenario.size);
  test::Processes all(scenario.size, [&](int process) {
    ::alarm(kHangTime.count());
    std::string order;
    for (const int member : Grower(scenario, process).play(directory.path(), connected[0])) {
      order += std::to_string(member);
    }
    orders[process].set(order);
  });
  std::string founders;
  for (int process = 0; process < scenario.founders; process++) {
    founders += process != scenario.victim ? std::to_string(process) : "";
  }
  for (int process = 0; process < scenario.size; process++) {
    if (const int status = process != scenario.victim ? all.wait(process) : 0; status != 0) {
      objections += gloo::MakeString("  ! process ", process, " ended with status ", status, "\n");
    }
  }
  const Text& agreed = orders[scenario.victim == 0 ? 1 : 0];
  for (int process = 0; process < scenario.size; process++) {
    const std::string order = orders[process].get();
    if (process != scenario.victim && (order != agreed.get() || !order.starts_with(founders))) {
      objections += gloo::MakeString("  ! process ", process, " has the members ", order, "\n");
    }
  }
  return {objections.empty() ? Outcome::Shrank : Outcome::Failed, scenario.fault, false, {}};
}

}  // namespace regloo::chaos
