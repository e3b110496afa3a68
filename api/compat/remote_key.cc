#include "api/compat/remote_key.h"

#include <sstream>

#include "common/errors.h"

namespace regloo {
namespace {

constexpr std::string_view kFormat = "regloo-key-1";
constexpr std::string_view kDigits = "0123456789abcdef";

}  // namespace

std::string RegionKey::serialize() const {
  std::string text =
      std::string(kFormat) + " " + std::to_string(rank) + " " + std::to_string(size) + " ";
  for (const char byte : bytes) {
    text += kDigits[byte >> 4 & 15];
    text += kDigits[byte & 15];
  }
  return text;
}

std::unique_ptr<RegionKey> RegionKey::parse(const std::string& text) {
  std::istringstream words(text);
  words.imbue(std::locale::classic());
  std::string format;
  int rank = 0;
  size_t size = 0;
  std::string digits;
  if (!(words >> format >> rank >> size >> digits) || format != kFormat || digits.size() % 2 != 0 ||
      digits.find_first_not_of(kDigits) != std::string::npos) {
    throwBadArgument(
        "That text is not a remote key of this release. Pass all that RemoteKey::serialize gave.");
  }
  std::string bytes;
  for (size_t place = 0; place < digits.size(); place += 2) {
    bytes += static_cast<char>(kDigits.find(digits[place]) << 4 | kDigits.find(digits[place + 1]));
  }
  return std::make_unique<RegionKey>(rank, size, std::move(bytes));
}

}  // namespace regloo
