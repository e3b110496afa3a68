#include "common/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <iterator>
#include <map>
#include <sstream>

#include "common/errors.h"
#include "common/text.h"
#include "gloo/common/error.h"

namespace regloo {

std::span<const Setting> allSettings() {
  static constexpr std::array kAll{
      // clang-format off
      kAdvertiseSetting,
      kAlgorithmSetting,
      kNicsSetting,
      kCudaIpcSetting,
      kFamilySetting,
      kGidSetting,
      kGpuDirectSetting,
      kInterfaceSetting,
      kJoinSetting, kLogSetting,
      kPinnedSetting,
      kPartitionSetting,
      kPortsSetting,
      kReplaceGlooSetting,
      kRunIdSetting,
      kSecretSetting,
      kServiceLevelSetting,
      kShmSetting,
      kStoreSetting,
      kStripesSetting,
      kThreadsSetting,
      kTimeoutSetting,
      kTlsCaFileSetting,
      kTlsCaPathSetting,
      kTlsCertSetting,
      kTlsKeySetting,
      kTraceSetting,
      kTrafficClassSetting,
      kTransportSetting,
      // clang-format on
  };
  return kAll;
}

std::optional<std::string> readText(const Setting& setting) {
  const char* const raw = std::getenv(setting.name);
  const std::string_view text = withoutBlanks(raw != nullptr ? raw : "");
  return text.empty() ? std::nullopt : std::optional<std::string>(text);
}

std::optional<std::string> readWord(const Setting& setting) {
  const auto text = readText(setting);
  return text ? std::optional(lowerCase(*text)) : std::nullopt;
}

std::optional<bool> readSwitch(const Setting& setting) {
  const auto word = readWord(setting);
  if (!word) {
    return std::nullopt;
  }
  if (word == "1" || word == "true" || word == "on" || word == "yes") {
    return true;
  }
  if (word == "0" || word == "false" || word == "off" || word == "no") {
    return false;
  }
  rejectSetting(setting);
}

std::optional<int> readNumber(const Setting& setting, int most) {
  const auto text = readText(setting);
  if (!text) {
    return std::nullopt;
  }
  int number = 0;
  const char* const end = text->data() + text->size();
  const auto parsed = std::from_chars(text->data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end || number < 0 || number > most) {
    rejectSetting(setting);
  }
  return number;
}

std::optional<std::chrono::milliseconds> readDuration(const Setting& setting) {
  const auto word = readWord(setting);
  if (!word) {
    return std::nullopt;
  }
  const std::map<std::string_view, double> units{
      {"ms", 1}, {"", 1e3}, {"s", 1e3}, {"sec", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 3.6e6}};
  constexpr double kMostMilliseconds = 1e15;
  double number = 0;
  const char* const end = word->data() + word->size();
  const auto parsed = std::from_chars(word->data(), end, number, std::chars_format::fixed);
  const auto unit = units.find(withoutBlanks({parsed.ptr, end}));
  if (parsed.ec != std::errc() || unit == units.end() || std::isnan(number) || number < 0) {
    rejectSetting(setting);
  }
  // Zero means for ever, so nothing else may be rounded to it.
  const double count = std::clamp(number * unit->second, number > 0 ? 1.0 : 0, kMostMilliseconds);
  return std::chrono::milliseconds(std::llround(count));
}

std::vector<std::string> splitList(std::string text) {
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

std::vector<std::string> readList(const Setting& setting) {
  return splitList(readText(setting).value_or(""));
}

void rejectSetting(const Setting& setting) {
  throwBadArgument(gloo::MakeString(setting.name, " is \"", readText(setting).value_or(""),
                                    "\", but must be ", setting.allowed, "."));
}

}  // namespace regloo

std::chrono::milliseconds gloo::regloo_api::defaultTimeout() {
  return regloo::readDuration(regloo::kTimeoutSetting).value_or(std::chrono::seconds(30));
}
