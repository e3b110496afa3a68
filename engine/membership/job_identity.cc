#include "engine/membership/job_identity.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "common/hash.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kShortestWait = 300ms;
constexpr std::chrono::milliseconds kLongestWait = 1500ms;

// Beside the process id, since a forked child is of another job until it has met others.
std::atomic<uint64_t> knownJob = 0;

uint64_t inThisProcess(uint32_t jobId) {
  return static_cast<uint64_t>(::getpid()) << 32 | jobId;
}

template <typename Field>
bool allAlike(std::span<const Record> table, Field Record::*field) {
  return std::ranges::count(table, table[0].*field, field) == std::ssize(table);
}

}  // namespace

Record withJobIdentity(Record own) {
  if (uint64_t known = knownJob; known != inThisProcess(known)) {
    knownJob.compare_exchange_strong(known, inThisProcess(randomId()));
  }
  own.jobId = knownJob;
  own.commandLine = commandLineId();
  return own;
}

// Processes that are launched together arrive further apart the longer they take to start. Unlike
// command lines are what two jobs usually have, and the ranks of one seldom.
Clock::duration waitForSecondClaims(std::span<const Record> table) {
  if (allAlike(table, &Record::jobId)) {
    return {};
  }
  return allAlike(table, &Record::commandLine)
             ? std::clamp(processAge() / 4, kShortestWait, kLongestWait)
             : kLongestWait;
}

void rememberJob(std::span<const Record> table) {
  if (!allAlike(table, &Record::jobId)) {
    knownJob = inThisProcess(Hash().add(table[0].endpoint.id).add(table[0].group).value());
  }
}

}  // namespace regloo
