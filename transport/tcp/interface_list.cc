#include "transport/tcp/interface_list.h"

#include <algorithm>
#include <iterator>

#include "common/errors.h"
#include "common/settings.h"
#include "gloo/common/string.h"

namespace regloo::tcp {
namespace {

bool isDigit(char letter) {
  return letter >= '0' && letter <= '9';
}

// A list may serve unlike hosts, and where there is no eth1, that name does not mean eth10.
bool abbreviates(const std::string& start, const std::string& name) {
  return name.starts_with(start) && !(isDigit(start.back()) && isDigit(name[start.size()]));
}

}  // namespace

InterfaceList::InterfaceList(const std::string& origin, const std::string& text)
    : description_(gloo::MakeString("\"", text, "\" (", origin, ")")) {
  const size_t start = std::min(text.find_first_not_of("^= "), text.size());
  excludes_ = text.find('^') < start;
  exact_ = text.find('=') < start;
  names_ = splitList(text.substr(start));
  for (std::string& name : names_) {
    // People repeat the mark, as in "^lo,^docker0".
    name.erase(0, excludes_ && name.starts_with('^') ? 1 : 0);
    name.erase(0, exact_ && name.starts_with('=') ? 1 : 0);
  }
  const auto isMalformed = [](const std::string& name) {
    return name.empty() || name.find_first_of("^=!*?;|/[]\"'") != std::string::npos;
  };
  if (names_.empty() || std::ranges::any_of(names_, isMalformed)) {
    throwBadArgument(gloo::MakeString(
        origin, " is \"", text,
        "\", but must be a list of network interfaces, such as eth0,eth1. Start it with ^ to "
        "exclude them all, or with = to match only whole names."));
  }
}

std::vector<InterfaceAddress> InterfaceList::select(
    const std::vector<InterfaceAddress>& all) const {
  std::vector<InterfaceAddress> chosen;
  if (excludes_) {
    std::ranges::copy_if(all, std::back_inserter(chosen), [&](const InterfaceAddress& entry) {
      return std::ranges::none_of(names_, [&](const std::string& name) {
        return exact_ ? entry.interface == name : entry.interface.starts_with(name);
      });
    });
    return chosen;
  }
  for (const std::string& name : names_) {
    const bool whole = exact_ || std::ranges::count(all, name, &InterfaceAddress::interface) > 0;
    std::ranges::copy_if(all, std::back_inserter(chosen), [&](const InterfaceAddress& entry) {
      return whole ? entry.interface == name : abbreviates(name, entry.interface);
    });
  }
  return chosen;
}

}  // namespace regloo::tcp
