#pragma once

#include <atomic>
#include <memory>

#include "common/limits.h"
#include "cuda/gpu.h"
#include "os/descriptor.h"

// The only GPU memory that other processes ever see. The driver counts its mappings, so either
// side may let go first.
namespace regloo::cuda {

/// Addresses on a GPU. The housekeeper unmaps them, so any thread may destroy this.
using GpuMapping = std::shared_ptr<char>;

/// Memory of the library's own.
class Region {
 public:
  /// Its contents are undefined. Throws std::bad_alloc if the GPU has no room.
  static std::shared_ptr<Region> make(const Gpu& gpu, size_t size);
  /// Null unless these bytes lie in one that can be shared.
  static std::shared_ptr<const Region> holding(const char* data, size_t size);

  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  char* data() const { return mapping_.get(); }
  bool canBeShared() const { return file_.get() >= 0; }

  // What an Import needs.
  uint64_t id() const { return id_; }
  size_t mappedBytes() const { return mappedBytes_; }
  const Descriptor& file() const { return file_; }

 private:
  explicit Region(size_t size);
  bool mapShareable(const Gpu& gpu);

  const uint64_t id_;
  const size_t size_;
  size_t mappedBytes_ = 0;
  GpuMapping mapping_;
  Descriptor file_;
};

/// Another process's region, to be read. It is used only once a kernel has found the pattern that
/// its owner left at its end, as some machines claim peer access that does not work.
class Import {
 public:
  /// Has the housekeeper map it.
  static std::shared_ptr<Import> begin(const Gpu& gpu, Descriptor file, uint64_t id, size_t size);

  bool pending() const { return pending_; }
  /// Once it is not pending. Null if that GPU cannot read it.
  const char* dataFor(const Gpu& gpu) const { return &gpu == &gpu_ ? mapping_.get() : nullptr; }
  size_t size() const { return size_; }

 private:
  Import(const Gpu& gpu, Descriptor file, size_t size)
      : gpu_(gpu), file_(std::move(file)), size_(size) {}
  void mapAndProbe(uint64_t id);

  const Gpu& gpu_;
  Descriptor file_;
  const size_t size_;
  GpuMapping mapping_;
  std::atomic<bool> pending_ = true;
};

}  // namespace regloo::cuda
