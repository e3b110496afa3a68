#include "common/settings.h"
#include "doctor/checks.h"
#include "gloo/common/logging.h"
#include "transport/shm/transport.h"

namespace regloo::doctor {
namespace {

// Both ends are on this thread, so each turn gets further unless something is wrong.
constexpr int kMostTurns = 100;

void passAMessage() {
  const std::string sent(size_t{16} << 10, 'm');
  const auto transport = shm::makeTransport();
  const auto dialled = transport->dial(transport->address());
  const auto accepted = transport->accept();
  std::string received(sent.size(), '\0');
  size_t taken = 0;
  size_t arrived = 0;
  for (int turn = 0; dialled && accepted && turn < kMostTurns && arrived < sent.size(); turn++) {
    if (taken < sent.size()) {
      taken += dialled->send({}, {sent.data() + taken, sent.size() - taken}, 0);
    }
    dialled->flush();
    arrived += accepted->receive(received.data() + arrived, sent.size() - arrived);
    accepted->flush();
  }
  if (received != sent) {
    throw gloo::IoException("A message did not get through. Set REGLOO_SHM=0");
  }
}

bool isTurnedOff() try {
  return !readSwitch(kShmSetting).value_or(true);
} catch (const gloo::EnforceNotMet&) {
  return false;  // That is reported with the settings.
}

}  // namespace

void checkSharedMemory(const Machine& machine, Area& area) {
  const bool required = machine.transport == "shm";
  if (isTurnedOff()) {
    return area.add("link", required ? Status::Problem : Status::Note, "turned off by REGLOO_SHM",
                    required ? "REGLOO_TRANSPORT asks for it. Change one of the two" : "");
  }
  const Status ifFailed = required                      ? Status::Problem
                          : machine.transport == "auto" ? Status::Warning
                                                        : Status::Note;
  area.attempt("link", ifFailed, "fails", [&] {
    passAMessage();
    area.add("link", Status::Ok, "works");
  });
}

}  // namespace regloo::doctor
