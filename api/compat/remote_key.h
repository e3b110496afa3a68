#pragma once

#include <memory>
#include <string>

#include "gloo/transport/remote_key.h"

namespace regloo {

/// A rank, a size, and the transport's key for a region.
class RegionKey final : public gloo::transport::RemoteKey {
 public:
  RegionKey(int rank, size_t size, std::string bytes)
      : RemoteKey(rank, size), bytes(std::move(bytes)) {}

  std::string serialize() const override;
  /// Throws EnforceNotMet unless the text is from `serialize`.
  static std::unique_ptr<RegionKey> parse(const std::string& text);

  const std::string bytes;
};

}  // namespace regloo
