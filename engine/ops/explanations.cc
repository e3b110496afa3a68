#include "engine/ops/explanations.h"

#include "engine/exec/call_shape.h"
#include "engine/exec/gpu.h"
#include "engine/net/roster.h"
#include "os/logging.h"

namespace regloo {
namespace {

using gloo::MakeString;

// A program may never repeat a shape.
constexpr size_t kMostRemembered = 4096;

std::string describe(const Topology& topology) {
  const int hosts = topology.hostCount();
  return MakeString(topology.size(), topology.size() == 1 ? " rank on " : " ranks on ", hosts,
                    hosts == 1 ? " host" : " hosts",
                    topology.sharedMemory() && hosts < topology.size() ? ", shared memory" : "",
                    topology.oversubscribed() ? ", more ranks than cores" : "");
}

std::string reasonForLink(const Record& own, const Record& other, const Peer& peer) {
  if (own.endpoint.id == other.endpoint.id) {
    return "they share a device";
  }
  if (own.endpoint.host != other.endpoint.host) {
    return "they are on different hosts, or in different network namespaces";
  }
  if (peer.sharesMemory()) {
    return "they share a host";
  }
  for (const Record* record : {&own, &other}) {
    if (!record->endpoint.has(Endpoint::kSharedMemory)) {
      return MakeString("the device of rank ", record->rank,
                        " has no shared memory (see REGLOO_SHM and REGLOO_TRANSPORT)");
    }
  }
  return "shared memory failed between them, though they share a host";
}

}  // namespace

std::unique_ptr<Explanations> Explanations::fromSettings() {
  checkLogSetting();
  return gloo::logLevel() >= gloo::LogLevel::INFO ? std::make_unique<Explanations>() : nullptr;
}

void Explanations::ofShape(Roster& roster, const CallShape& shape, gloo::AlgorithmKind requested) {
  if (explained_.size() == kMostRemembered) {
    explained_.clear();
  }
  if (!explained_.emplace(roster.group(), shape.fingerprint().bits()).second) {
    return;
  }
  const Plan& plan = shape.plan();
  const bool forced =
      requested == gloo::AlgorithmKind::Auto && plan.algorithm == roster.ownRecord().forced;
  GLOO_INFO(roster.ownName(), " runs ", shape.describe(), " as ", toString(plan.algorithm),
            plan.segments > 1 ? MakeString(" in ", plan.segments, " segments") : "", " because ",
            forced ? "REGLOO_ALGORITHM asks for it" : plan.reason, " (",
            describe(roster.topology()), ")");
}

void Explanations::ofGpuPaths(Roster& roster, const std::string& call, const GpuTask& task) {
  if (paths_.size() >= kMostRemembered) {
    paths_.clear();
  }
  const char* const form = task.form() == GpuTask::Form::Queued ? ", queued on its stream," : "";
  for (const char* const path : task.paths()) {
    if (const auto [line, isNew] = paths_.insert(MakeString(call, form, " went ", path)); isNew) {
      GLOO_INFO("On ", roster.ownName(), " the data of ", *line);
    }
  }
}

void Explanations::ofNewLinks(Roster& roster) {
  for (auto& [rank, member] : roster.inUse()) {
    if (member.explained || member.peer == nullptr || !member.record ||
        member.peer->transport().empty()) {
      continue;
    }
    member.explained = true;
    const std::string& transport = member.peer->transport();
    GLOO_INFO(roster.ownName(), " reaches ", roster.nameOf(rank), " over ", transport, " because ",
              reasonForLink(roster.ownRecord(), *member.record, *member.peer));
  }
}

}  // namespace regloo
