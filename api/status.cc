#include "gloo/status.h"

#include <future>

#include "api/device.h"
#include "api/transport_context.h"
#include "gloo/transport/tcp/tls/device.h"

GLOO_NAMESPACE_BEGIN
namespace {

// A device's last transport is its plainest, and reaches all hosts that any does.
std::shared_ptr<transport::Device> deviceFor(const regloo::Notice& notice) {
  const std::string& name = notice.table[0].endpoint.addresses.back().transport;
  const auto& [key, certificate, caFile, caPath] = notice.tls;
  return name == "tls" && !key.empty()
             ? transport::tcp::tls::CreateDevice({}, key, certificate, caFile, caPath)
             : regloo::makeDevice({}, name);
}

JobStatus statusOf(const regloo::Notice& notice) {
  JobStatus job{notice.pid, notice.command, {}};
  try {
    const auto context = deviceFor(notice)->createContext(0, 1);
    job.ranks = regloo::TransportContext::from(*context).communicator().survey(notice);
  } catch (const std::exception& error) {
    for (const regloo::Record& record : notice.table) {
      RankStatus& status = job.ranks.emplace_back();
      status.rank = record.rank;
      status.host = record.endpoint.hostName;
      status.silence = MakeString("it cannot be asked from here: ", error.what());
    }
  }
  return job;
}

}  // namespace

std::vector<JobStatus> surveyJobs() {
  std::vector<std::future<JobStatus>> surveys;
  for (regloo::Notice& notice : regloo::findNotices()) {
    surveys.push_back(std::async(std::launch::async, statusOf, std::move(notice)));
  }
  std::vector<JobStatus> jobs;
  std::ranges::transform(surveys, std::back_inserter(jobs), &std::future<JobStatus>::get);
  return jobs;
}

GLOO_NAMESPACE_END
