#include "common/settings.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>

#include "gloo/connect.h"
#include "tests/support/environment.h"

namespace regloo {
namespace {

TEST(Settings, TheManualHasARowForEachAndForNoOther) {
  std::vector<std::string> expected;
  for (const Setting& setting : allSettings()) {
    expected.push_back(std::string("| `") + setting.name + "` | " + setting.allowed);
  }
  std::vector<std::string> documented;
  std::ifstream manual(REGLOO_SETTINGS_MANUAL);
  for (std::string line; std::getline(manual, line);) {
    if (line.starts_with("| `REGLOO_")) {
      documented.push_back(line.substr(0, line.find(" | ", line.find(" | ") + 1)));
    }
  }
  EXPECT_EQ(documented, expected);
}

TEST(Settings, TheTimeoutIsTakenAsPeopleWriteIt) {
  const std::map<std::string, int64_t> cases{
      {"", 30000}, {"90", 90000},     {" 1.5 S ", 1500}, {"250ms", 250}, {"2m", 120000},
      {"0", 0},    {"10min", 600000}, {"1h", 3600000},   {"0.01ms", 1},  {"0.3", 300}};
  for (const auto& [text, milliseconds] : cases) {
    const test::ScopedEnvironment environment(test::Environment{{"REGLOO_TIMEOUT", text}});
    EXPECT_EQ(gloo::Context(0, 1).getTimeout().count(), milliseconds) << text;
    EXPECT_EQ(gloo::ConnectOptions().timeout.count(), milliseconds) << text;
  }
  for (const std::string text : {"soon", "-1", "5 days", "1,5", "nan", "1e3"}) {
    const test::ScopedEnvironment environment(test::Environment{{"REGLOO_TIMEOUT", text}});
    EXPECT_THROW(gloo::Context(0, 1), gloo::EnforceNotMet) << text;
  }
}

}  // namespace
}  // namespace regloo
