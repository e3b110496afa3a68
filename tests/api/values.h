#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

// Test data, and serial references for what collectives make of it.
namespace regloo::test {

using Values = std::vector<uint32_t>;

/// Values that are unique to a rank, one of its buffers, and a position.
inline Values valuesOf(int rank, size_t count, int buffer = 0) {
  Values values(count);
  for (size_t index = 0; index < count; index++) {
    values[index] = (index * 2654435761U) ^ (0x9e3779b9U * (rank + 1)) ^ (0x85ebca6bU * buffer);
  }
  return values;
}

inline Values sumOf(int ranks, size_t count, int buffers = 1) {
  Values sum(count);
  for (int source = 0; source < ranks * buffers; source++) {
    const Values values = valuesOf(source / buffers, count, source % buffers);
    for (size_t index = 0; index < count; index++) {
      sum[index] += values[index];
    }
  }
  return sum;
}

/// `part(0)`, `part(1)` and so on, end to end.
template <typename Part>
Values joined(int parts, Part part) {
  Values all;
  for (int index = 0; index < parts; index++) {
    const Values values = part(index);
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

/// Several buffers of one rank.
struct LocalValues {
  LocalValues(int rank, size_t count, int number) {
    for (int buffer = 0; buffer < number; buffer++) {
      pointers.push_back(buffers.emplace_back(valuesOf(rank, count, buffer)).data());
    }
  }

  std::vector<Values> buffers;
  std::vector<uint32_t*> pointers;
};

}  // namespace regloo::test
