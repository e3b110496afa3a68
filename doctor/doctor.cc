#include "gloo/doctor.h"

#include "doctor/checks.h"
#include "rendezvous/launcher/launcher.h"

GLOO_NAMESPACE_BEGIN

std::vector<Finding> examineMachine() {
  using namespace regloo::doctor;
  using Check = void (*)(const Machine&, Area&);
  constexpr std::pair<const char*, Check> kChecks[] = {
      {"limits", checkLimits},
      {"cards", checkNics},
      {"ibverbs", checkIbverbs},
      {"libfabric", checkLibfabric},
      {"shared memory", checkSharedMemory},
      {"network", checkNetwork},
      {"CUDA", checkCuda},
      {"settings", checkSettings},
  };

  const Machine machine = Machine::real();
  std::vector<Finding> findings;
  for (const auto& check : kChecks) {
    Area area{check.first};
    area.attempt("check", Status::Problem, "unfinished", [&] { check.second(machine, area); });
    findings.insert(findings.end(), area.findings.begin(), area.findings.end());
  }
  return findings;
}

bool isOneOfSeveralRanks() {
  return regloo::readText(regloo::findLauncher().size).value_or("1") != "1";
}

GLOO_NAMESPACE_END
