#include "common/name_list.h"

#include <algorithm>

#include "common/errors.h"
#include "common/settings.h"
#include "gloo/common/string.h"

namespace regloo {
namespace {

bool isDigit(char letter) {
  return letter >= '0' && letter <= '9';
}

// A list may serve unlike hosts, and where there is no eth1, that name does not mean eth10.
bool abbreviates(const std::string& start, const std::string& name) {
  return name.starts_with(start) && !(isDigit(start.back()) && isDigit(name[start.size()]));
}

}  // namespace

NameList::NameList(const std::string& origin, const std::string& text, const std::string& allowed)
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
        origin, " is \"", text, "\", but must be ", allowed,
        ". Start it with ^ to exclude them all, or with = to match only whole names."));
  }
}

bool NameList::leavesOut(const std::string& name) const {
  return excludes_ && std::ranges::any_of(names_, [&](const std::string& listed) {
           return exact_ ? name == listed : name.starts_with(listed);
         });
}

std::vector<std::string> NameList::chosenAmong(const std::vector<std::string>& present) const {
  std::vector<std::string> chosen;
  if (excludes_) {
    return chosen;
  }
  for (const std::string& listed : names_) {
    const auto isMeant = [&](const std::string& name) { return abbreviates(listed, name); };
    if (exact_ || std::ranges::count(present, listed) > 0 ||
        std::ranges::none_of(present, isMeant)) {
      chosen.push_back(listed);
      continue;
    }
    for (const std::string& name : present) {
      if (isMeant(name) && std::ranges::count(chosen, name) == 0) {
        chosen.push_back(name);
      }
    }
  }
  return chosen;
}

NameList listedNics() {
  const auto text = readText(kNicsSetting);
  return text ? NameList(kNicsSetting.name, *text, kNicsSetting.allowed) : NameList();
}

}  // namespace regloo
