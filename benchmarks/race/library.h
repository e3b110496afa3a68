// What a race asks of regloo and of its peer.

#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>

namespace race {

struct Place {
  int rank;
  int size;
};

inline std::string fromLauncher(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  if (value == nullptr) {
    throw std::runtime_error(variable + " is not set; start this program with its launcher");
  }
  return value;
}

inline std::shared_ptr<float> ordinaryMemory(size_t count) {
  constexpr size_t kPage = 4096;
  void* const data = std::aligned_alloc(kPage, (count * sizeof(float) + kPage) / kPage * kPage);
  return {static_cast<float*>(data), &std::free};
}

/// Counts are the elements of one block. Reductions are sums, in place if `in` is `out`.
class Library {
 public:
  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  virtual ~Library() = default;

  /// Memory of the library's own, if it has any.
  virtual std::shared_ptr<float> allocate(size_t count) { return ordinaryMemory(count); }

  /// The largest of the ranks' values.
  virtual double max(double value) = 0;

  virtual void allreduce(float* in, float* out, size_t count) = 0;
  /// Sums twice as many bfloat16. A library that lacks them moves as many bytes.
  virtual void allreduceHalves(float* in, float* out, size_t count) { allreduce(in, out, count); }
  /// Starts a sum in place. No other kind of call is made until `finishSums`.
  virtual void startSum(float* data, size_t count) = 0;
  virtual void finishSums() = 0;
  virtual void reduceScatter(float* in, float* out, size_t count) = 0;
  virtual void allgather(float* in, float* out, size_t count) = 0;
  virtual void broadcast(float* data, size_t count, int root) = 0;
  virtual void alltoall(float* in, float* out, size_t count) = 0;
  virtual void barrier() = 0;
  virtual void send(float* data, size_t count, int peer) = 0;
  virtual void recv(float* data, size_t count, int peer) = 0;
};

/// A program has either mpi.cc or gloo.cc. This sets `place`.
std::unique_ptr<Library> makePeer(Place& place);
std::unique_ptr<Library> makeRegloo(Place place);

}  // namespace race
