#include "common/settings.h"

#include <gtest/gtest.h>

#include <fstream>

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

}  // namespace
}  // namespace regloo
