#include "tools/doctor/report.h"

#include <algorithm>
#include <map>

namespace regloo::tools::doctor {

namespace {

auto sameSubjectAs(const Finding& one) {
  return [&one](const Finding& other) { return other.name == one.name && other.area == one.area; };
}

// One finding for each subject, standing for the ranks that do not name it.
std::vector<Finding> absences(const Reports& reports) {
  std::vector<Finding> subjects;
  for (const RankReport& report : reports) {
    for (const Finding& finding : report.findings) {
      if (std::ranges::none_of(subjects, sameSubjectAs(finding))) {
        const auto last = std::find_if(subjects.rbegin(), subjects.rend(), [&](const Finding& one) {
          return one.area == finding.area;
        });
        subjects.insert(last == subjects.rend() ? subjects.end() : last.base(),
                        {finding.area, finding.name, Status::Note, "(none)"});
      }
    }
  }
  return subjects;
}

void enlist(Subject& subject, int rank, const Finding& finding) {
  for (Variant& variant : subject) {
    if (variant.finding.status == finding.status && variant.finding.value == finding.value) {
      variant.ranks.push_back(rank);
      if (variant.finding.detail != finding.detail) {
        variant.finding.detail.clear();
      }
      return;
    }
  }
  subject.push_back({{rank}, finding});
}

}  // namespace

std::vector<Subject> compare(const Reports& reports) {
  std::vector<Subject> subjects;
  for (const Finding& absence : absences(reports)) {
    Subject& subject = subjects.emplace_back();
    for (const RankReport& report : reports) {
      const auto found = std::ranges::find_if(report.findings, sameSubjectAs(absence));
      enlist(subject, report.rank.value_or(0), found != report.findings.end() ? *found : absence);
    }
    std::ranges::stable_sort(subject, std::greater(),
                             [](const Variant& variant) { return variant.ranks.size(); });
  }
  return subjects;
}

size_t count(const Reports& reports, Status status) {
  const auto statusOf = [](const Variant& variant) { return variant.finding.status; };
  size_t total = std::ranges::count(compare(reports), status, [&](const Subject& subject) {
    return statusOf(*std::ranges::max_element(subject, {}, statusOf));
  });
  std::map<std::pair<int, int>, Status> links;
  bool failedToMeet = false;
  for (const RankReport& report : reports) {
    failedToMeet |= !report.failure.empty();
    for (const Probe& probe : report.probes) {
      Status& worst = links[std::minmax(report.rank.value_or(0), probe.peer)];
      worst = std::max(worst, probe.status);
    }
  }
  total += std::ranges::count(links, status, [](const auto& link) { return link.second; });
  return total + (failedToMeet && status == Status::Problem ? 1 : 0);
}

const char* toString(Status status) {
  switch (status) {
    case Status::Ok: return "ok";
    case Status::Note: return "note";
    case Status::Warning: return "warning";
    default: return "problem";
  }
}

}  // namespace regloo::tools::doctor
