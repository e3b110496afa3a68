#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gloo/transport/link.h"

// Links that begin as one socket, and take further ones once they have carried much bulk data.
namespace regloo::striped {

struct Options {
  /// REGLOO_STRIPES.
  static Options fromSettings();

  int stripesOnPath = 1;
  bool allPaths = false;    ///< And not only the one that the first socket took.
  bool withinHost = false;  ///< Even without worker threads, where it gains nothing. For tests.
  std::string secret{};     ///< Part of the key with which a further socket joins.

  bool enabled() const { return stripesOnPath > 1 || allPaths; }
};

/// What the links of one transport share.
struct Site;
std::shared_ptr<Site> makeSite(const Options& options);

/// Starts to connect a socket to one of a device's addresses.
using Path = std::function<std::unique_ptr<gloo::transport::Link>()>;

/// `paths` begins with that of the socket. `local` says that it leads to this host.
std::unique_ptr<gloo::transport::Link> makeDialled(std::shared_ptr<Site> site,
                                                   std::unique_ptr<gloo::transport::Link> socket,
                                                   std::vector<Path> paths, bool local = false);

/// If the call is for a further socket, reading from the result makes it join its link. The result
/// then ends, without having delivered a byte.
std::unique_ptr<gloo::transport::Link> makeAccepted(std::shared_ptr<Site> site,
                                                    std::unique_ptr<gloo::transport::Link> socket,
                                                    bool local = false);

}  // namespace regloo::striped
