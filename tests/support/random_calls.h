#pragma once

#include <functional>
#include <memory>
#include <random>
#include <vector>

#include "gloo/context.h"
#include "gloo/short_names.h"

namespace regloo::test {

/// Memory that the host cannot touch.
class Elsewhere {
 public:
  virtual ~Elsewhere() = default;
  virtual char* data() const = 0;
  virtual gloo::DeviceStream stream() const = 0;
  virtual std::vector<char> contents() const = 0;
};

/// What the calls of a sweep are like.
struct Sweep {
  size_t mostElements;
  int halvings = 15;  ///< A call may be smaller than that by up to so many.
  /// Makes the memory that a call runs in, if that is not the host's.
  std::function<std::unique_ptr<Elsewhere>(const std::vector<char>& contents)> place{};
};

/// Checks a random call of each collective and algorithm against a serial reference. The calls of
/// one collective may be in flight together.
void tryEveryAlgorithm(gloo::Context& context, std::mt19937_64& seeds, const Sweep& sweep);

}  // namespace regloo::test
