#pragma once

#include <algorithm>
#include <exception>
#include <string>
#include <vector>

namespace regloo {

/// "rank 2, rank 5 and 30 more", in order, with each named by `nameOf`.
template <typename NameOf>
std::string listRanks(std::vector<int> ranks, NameOf nameOf) {
  constexpr size_t kMostNamed = 16;
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::string text;
  for (size_t index = 0; index < std::min(ranks.size(), kMostNamed); index++) {
    text += (index == 0 ? "" : ", ") + nameOf(ranks[index]);
  }
  if (ranks.size() > kMostNamed) {
    text += " and " + std::to_string(ranks.size() - kMostNamed) + " more";
  }
  return text;
}

inline std::string listRanks(std::vector<int> ranks) {
  return listRanks(std::move(ranks), [](int rank) { return "rank " + std::to_string(rank); });
}

inline std::string textOf(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "not a std::exception";
  }
}

}  // namespace regloo
