#pragma once

#include <string>
#include <vector>

namespace regloo {

/// Network interfaces or NICs as NCCL lists them: names, or the starts of names. A leading `^`
/// excludes them, and `=` asks for whole names.
class NameList {
 public:
  /// It names nothing, and excludes nothing.
  NameList() = default;
  /// `origin` is the variable or field that holds `text`, and `allowed` says what that should be.
  /// Throws EnforceNotMet if it is malformed.
  NameList(const std::string& origin, const std::string& text, const std::string& allowed);

  bool excludes() const { return excludes_; }
  /// As in `"eth0,eth1" (REGLOO_IFNAME)`.
  const std::string& description() const { return description_; }

  bool leavesOut(const std::string& name) const;
  /// The names in the list's order, with each start of a name replaced by those that are `present`.
  /// Empty if the list excludes.
  std::vector<std::string> chosenAmong(const std::vector<std::string>& present) const;

 private:
  std::string description_;
  std::vector<std::string> names_;
  bool excludes_ = false;
  bool exact_ = false;
};

/// REGLOO_CARDS.
NameList listedNics();

}  // namespace regloo
