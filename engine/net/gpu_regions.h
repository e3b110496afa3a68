#pragma once

#include <map>
#include <memory>

#include "os/descriptor.h"

namespace regloo {

class Peer;
struct FrameHeader;

/// The regions of GPU memory that this process and one peer have shown each other.
class GpuRegions {
 public:
  struct Imported {
    Descriptor file;
    size_t size;
    std::shared_ptr<void> mapping;  ///< For whoever maps it first.
  };

  /// Shows the peer a region, unless it has been. Returns false if the link cannot.
  bool share(Peer& peer, uint64_t id, size_t size, const Descriptor& file,
             const std::weak_ptr<const void>& region);
  /// Tells the peer of those that have been freed, which its mappings would keep alive.
  void withdrawFreed(Peer& peer);

  /// Takes an Export or an Unexport.
  void hear(Peer& peer, const FrameHeader& header);
  Imported* find(uint64_t id);
  void dropImports() { imported_.clear(); }

 private:
  std::map<uint64_t, std::weak_ptr<const void>> exported_;
  std::map<uint64_t, Imported> imported_;
};

}  // namespace regloo
