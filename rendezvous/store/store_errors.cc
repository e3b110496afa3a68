#include "rendezvous/store/store_errors.h"

#include <algorithm>

#include "common/errors.h"
#include "gloo/common/error.h"

namespace regloo {

void throwKeyAlreadySet(const std::string& store, const std::string& key) {
  throwBadArgument(gloo::MakeString(
      "Key \"", key, "\" is already set in ", store,
      ". Either two processes have the same rank, or an earlier group left the key behind: give "
      "each group an empty store or a PrefixStore of its own."));
}

void throwKeysMissing(const std::string& store, const std::vector<std::string>& keys,
                      std::chrono::milliseconds timeout) {
  constexpr size_t kMaxListed = 16;
  std::string list;
  for (size_t i = 0; i < std::min(keys.size(), kMaxListed); i++) {
    list += gloo::MakeString(i == 0 ? "\"" : ", \"", keys[i], "\"");
  }
  if (keys.size() > kMaxListed) {
    list += gloo::MakeString(" and ", keys.size() - kMaxListed, " more");
  }
  throw gloo::IoException(gloo::MakeString(
      "Timed out after ", timeout.count(), " ms waiting for ", keys.size() == 1 ? "key " : "keys ",
      list, " in ", store, ". Check that every rank has started and uses the same store."));
}

}  // namespace regloo
