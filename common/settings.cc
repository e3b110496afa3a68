#include "common/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "common/errors.h"
#include "common/text.h"
#include "gloo/common/string.h"

namespace regloo {

std::span<const Setting> allSettings() {
  static constexpr std::array kAll{
      // clang-format off
      kAdvertiseSetting,
      kAlgorithmSetting,
      kCardsSetting,
      kCudaIpcSetting,
      kFamilySetting,
      kGidSetting,
      kGpuDirectSetting,
      kInterfaceSetting,
      kLogSetting,
      kPinnedSetting,
      kPartitionSetting,
      kPortsSetting,
      kRunIdSetting,
      kSecretSetting,
      kShmSetting,
      kStoreSetting,
      kStripesSetting,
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
