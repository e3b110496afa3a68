#pragma once

#include <string>
#include <vector>

#include "os/net/interfaces.h"

namespace regloo::tcp {

/// Network interfaces as NCCL lists them: names, or the starts of names. A leading `^` excludes
/// them, and `=` asks for whole names.
class InterfaceList {
 public:
  /// `origin` is the variable or field that holds `text`. Throws EnforceNotMet if it is malformed.
  InterfaceList(const std::string& origin, const std::string& text);

  bool excludes() const { return excludes_; }
  /// As in `"eth0,eth1" (REGLOO_IFNAME)`.
  const std::string& description() const { return description_; }

  /// In the order of the list, or in that of `all` if the list excludes.
  std::vector<InterfaceAddress> select(const std::vector<InterfaceAddress>& all) const;

 private:
  std::string description_;
  std::vector<std::string> names_;
  bool excludes_ = false;
  bool exact_ = false;
};

}  // namespace regloo::tcp
