#include "tools/doctor/json.h"

#include <nlohmann/json.hpp>

namespace regloo::tools::doctor {

namespace {

using Json = nlohmann::ordered_json;

// Settings and file names need not be UTF-8.
std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Status statusOf(const Json& json) {
  for (const Status status : {Status::Ok, Status::Note, Status::Warning}) {
    if (json.at("status") == toString(status)) {
      return status;
    }
  }
  return Status::Problem;
}

Json describe(const RankReport& report) {
  Json json{{"rank", report.rank ? Json(*report.rank) : Json()},
            {"host", report.host},
            {"findings", Json::array()},
            {"links", Json::array()},
            {"failure", report.failure}};
  for (const Finding& finding : report.findings) {
    json["findings"].push_back({{"area", finding.area},
                                {"name", finding.name},
                                {"status", toString(finding.status)},
                                {"value", finding.value},
                                {"remedy", finding.remedy},
                                {"detail", finding.detail}});
  }
  for (const Probe& probe : report.probes) {
    json["links"].push_back({{"peer", probe.peer},
                             {"transport", probe.transport},
                             {"round_trip_us", probe.roundTripMicroseconds},
                             {"status", toString(probe.status)},
                             {"cause", probe.cause}});
  }
  return json;
}

Json describe(const Subject& subject) {
  const Finding& any = subject.front().finding;
  Json json{{"area", any.area}, {"name", any.name}};
  for (const Variant& variant : subject) {
    json["groups"].push_back({{"ranks", variant.ranks},
                              {"status", toString(variant.finding.status)},
                              {"value", variant.finding.value}});
  }
  return json;
}

}  // namespace

std::string toJson(const Reports& reports) {
  Json json{{"problems", count(reports, Status::Problem)},
            {"warnings", count(reports, Status::Warning)},
            {"differences", Json::array()},
            {"ranks", Json::array()}};
  for (const Subject& subject : compare(reports)) {
    if (subject.size() > 1) {
      json["differences"].push_back(describe(subject));
    }
  }
  for (const RankReport& report : reports) {
    json["ranks"].push_back(describe(report));
  }
  return dump(json, 2) + "\n";
}

std::string encode(const RankReport& report) {
  return dump(describe(report), -1);
}

RankReport decode(const std::string& text) {
  const Json json = Json::parse(text);
  RankReport report{json.at("rank").get<int>(), json.at("host"), {}, {}, json.at("failure")};
  for (const Json& one : json.at("findings")) {
    report.findings.push_back({one.at("area"), one.at("name"), statusOf(one), one.at("value"),
                               one.at("remedy"), one.at("detail")});
  }
  for (const Json& one : json.at("links")) {
    report.probes.push_back({one.at("peer"), one.at("transport"), one.at("round_trip_us"),
                             statusOf(one), one.at("cause")});
  }
  return report;
}

}  // namespace regloo::tools::doctor
