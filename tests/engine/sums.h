#pragma once

#include <vector>

#include "gloo/short_names.h"
#include "tests/support/ranks.h"

namespace regloo::test {

/// An allreduce in place.
template <typename T>
gloo::Call sumOf(std::vector<T>& data, gloo::AlgorithmKind algorithm = gloo::AlgorithmKind::Auto) {
  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allreduce;
  call.setElementType<T>();
  call.input = call.output = data.data();
  call.count = data.size();
  call.algorithm = algorithm;
  return call;
}

/// A rank's part of a sum, in which every rank and position counts differently.
inline std::vector<uint32_t> termsOf(int rank, size_t count) {
  std::vector<uint32_t> terms(count);
  for (size_t index = 0; index < count; index++) {
    terms[index] = (index * 2654435761U + 1) << rank;
  }
  return terms;
}

inline std::vector<uint32_t> totalsOf(int size, size_t count) {
  std::vector<uint32_t> totals = termsOf(0, count);
  for (uint32_t& total : totals) {
    total *= (1U << size) - 1;
  }
  return totals;
}

inline void expectSumWorks(const Context& context, size_t count = 50001,
                           gloo::AlgorithmKind algorithm = gloo::AlgorithmKind::Auto) {
  std::vector<uint32_t> data = termsOf(context->rank, count);
  context->run(sumOf(data, algorithm));
  EXPECT_TRUE(data == totalsOf(context->size, count)) << toString(algorithm) << " of " << count;
}

}  // namespace regloo::test
