#include "engine/net/gpu_regions.h"

#include "engine/net/peer.h"

namespace regloo {
namespace {

FrameHeader frameAbout(FrameKind kind, uint64_t id, size_t size) {
  FrameHeader header{};
  header.kind = kind;
  header.word = id;
  header.tag = size;
  return header;
}

}  // namespace

bool GpuRegions::share(Peer& peer, uint64_t id, size_t size, const Descriptor& file,
                       const std::weak_ptr<const void>& region) {
  const auto [entry, isNew] = exported_.try_emplace(id, region);
  if (isNew && !peer.link().passDescriptor(file.get())) {
    exported_.erase(entry);
    return false;
  }
  if (isNew) {
    peer.sendControl(frameAbout(FrameKind::Export, id, size));
  }
  return true;
}

void GpuRegions::withdrawFreed(Peer& peer) {
  std::erase_if(exported_, [&](const auto& entry) {
    const bool freed = entry.second.expired();
    if (freed) {
      peer.sendControl(frameAbout(FrameKind::Unexport, entry.first, 0));
    }
    return freed;
  });
}

void GpuRegions::hear(Peer& peer, const FrameHeader& header) {
  if (header.kind == FrameKind::Unexport) {
    imported_.erase(header.word);
  } else if (const int file = peer.link().takeDescriptor(); file >= 0) {
    imported_[header.word] = {{file, "receiving GPU memory"}, header.tag, nullptr};
  }
}

GpuRegions::Imported* GpuRegions::find(uint64_t id) {
  const auto found = imported_.find(id);
  return found != imported_.end() ? &found->second : nullptr;
}

}  // namespace regloo
