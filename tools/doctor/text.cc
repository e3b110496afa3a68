#include "tools/doctor/text.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

#include "gloo/common/string.h"

namespace regloo::tools::doctor {

namespace {

using gloo::MakeString;

constexpr int kStatusWidth = 9;
constexpr int kNameWidth = 22;
constexpr size_t kLineWidth = 100;
constexpr size_t kMostListed = 8;
constexpr size_t kMostFailuresShown = 4;

std::string counted(size_t number, const char* noun) {
  return MakeString(number, " ", noun, number == 1 ? "" : "s");
}

std::string firstFew(std::vector<std::string> items) {
  if (const size_t all = items.size(); all > kMostListed) {
    items.resize(kMostListed);
    items.push_back(MakeString("and ", all - kMostListed, " more"));
  }
  return MakeString(items, ", ");
}

// As in "ranks 0-3,7".
std::string nameRanks(const std::vector<int>& ranks) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) {
      last++;
    }
    runs.push_back(MakeString(ranks[first], last > first ? MakeString("-", ranks[last]) : ""));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + MakeString(runs, ",");
}

void printRemedy(std::ostream& out, const std::string& remedy) {
  std::istringstream words(remedy);
  std::string line = std::string(2 + kStatusWidth, ' ') + "->";
  for (std::string word; words >> word; line += " " + word) {
    if (line.size() + word.size() >= kLineWidth) {
      out << line << "\n";
      line.assign(2 + kStatusWidth + 2, ' ');
    }
  }
  out << line << "\n";
}

void printRow(std::ostream& out, const std::string& name, const Finding& finding) {
  out << "  " << std::left << std::setw(kStatusWidth) << toString(finding.status)
      << std::setw(kNameWidth) << name << "  " << finding.value
      << (finding.detail.empty() ? "" : "; " + finding.detail) << "\n";
  if (!finding.remedy.empty()) {
    printRemedy(out, finding.remedy);
  }
}

std::string heading(const Reports& reports) {
  if (reports.size() == 1) {
    return reports.front().host;
  }
  std::map<std::string, std::vector<int>> ranksOn;
  for (const RankReport& report : reports) {
    ranksOn[report.host].push_back(report.rank.value_or(0));
  }
  std::vector<std::string> hosts;
  hosts.reserve(ranksOn.size());
  for (const auto& [host, ranks] : ranksOn) {
    hosts.push_back(host + " (" + nameRanks(ranks) + ")");
  }
  return MakeString(reports.size(), " ranks on ", firstFew(hosts));
}

using Rows = std::vector<Finding>;

Rows failuresToMeet(const Reports& reports) {
  std::map<std::string, std::vector<int>> ranksBy;
  for (const RankReport& report : reports) {
    if (!report.failure.empty()) {
      ranksBy[report.failure].push_back(report.rank.value_or(-1));
    }
  }
  Rows rows;
  for (const auto& [failure, ranks] : ranksBy) {
    rows.push_back({"", ranks.front() < 0 ? "this rank" : nameRanks(ranks), Status::Problem,
                    "cannot meet the others", failure});
  }
  return rows;
}

struct Pair {
  std::string name;
  double microseconds;
};

std::string describeTimes(const std::vector<Pair>& pairs) {
  const auto [fastest, slowest] = std::ranges::minmax_element(pairs, {}, &Pair::microseconds);
  std::ostringstream out;
  out << counted(pairs.size(), "link") << " verified; round trip " << std::fixed
      << std::setprecision(1) << fastest->microseconds << " us";
  if (pairs.size() > 1) {
    out << " to " << slowest->microseconds << " us (" << slowest->name << ")";
  }
  return out.str();
}

Rows links(const Reports& reports) {
  std::map<std::tuple<Status, std::string, std::string>, std::vector<Pair>> alike;
  for (const RankReport& report : reports) {
    const int rank = report.rank.value_or(0);
    for (const Probe& probe : report.probes) {
      // Both ends report. One that has failed may know something that the other does not.
      if (rank < probe.peer || probe.status == Status::Problem) {
        alike[{probe.status, probe.transport, probe.cause}].push_back(
            {MakeString("rank ", rank, " to ", probe.peer), probe.roundTripMicroseconds});
      }
    }
  }
  Rows rows;
  for (const auto& [kind, pairs] : alike) {
    const auto& [status, transport, cause] = kind;
    std::vector<std::string> names(pairs.size());
    std::ranges::transform(pairs, names.begin(), &Pair::name);
    rows.push_back({"", transport.empty() ? "no link" : transport, status,
                    status == Status::Problem ? firstFew(names) : describeTimes(pairs), cause,
                    status == Status::Warning ? firstFew(names) : ""});
  }
  return rows;
}

// In a large job every rank may tell of one fault in words of its own.
void printFirstFailures(std::ostream& out, const Rows& rows) {
  size_t failures = 0;
  for (const Finding& row : rows) {
    if (row.status != Status::Problem || ++failures <= kMostFailuresShown) {
      printRow(out, row.name, row);
    }
  }
  if (failures > kMostFailuresShown) {
    out << "  and " << failures - kMostFailuresShown << " more, which --json lists\n";
  }
}

}  // namespace

std::string describeMachines(const Reports& reports) {
  std::ostringstream out;
  std::ostringstream differences;
  out << heading(reports) << "\n";
  std::string area;
  for (const Subject& subject : compare(reports)) {
    const Finding& first = subject.front().finding;
    if (subject.size() > 1) {
      differences << "\ndiffers between ranks: " << first.area << ", " << first.name << "\n";
      for (const Variant& variant : subject) {
        printRow(differences, nameRanks(variant.ranks), variant.finding);
      }
      continue;
    }
    if (area != first.area) {
      area = first.area;
      out << "\n" << area << "\n";
    }
    printRow(out, first.name, first);
  }
  if (reports.size() > 1 && differences.view().empty()) {
    out << "\nNothing differs between ranks.\n";
  }
  return out.str() + differences.str();
}

std::string describeOutcome(const Reports& reports) {
  std::ostringstream out;
  printFirstFailures(out, failuresToMeet(reports));
  printFirstFailures(out, links(reports));
  return MakeString(out.view().empty() ? "" : "\nlinks\n", out.str(), "\n",
                    counted(count(reports, Status::Problem), "problem"), ", ",
                    counted(count(reports, Status::Warning), "warning"), ".\n");
}

}  // namespace regloo::tools::doctor
