#pragma once

#include <memory>

#include "gloo/transport/link.h"
#include "os/descriptor.h"
#include "transport/shm/pool.h"

namespace regloo::shm {

enum class Side { Dialler, Acceptor };

/// A link over two rings and both devices' pools. The Unix socket hands that memory over, and
/// then serves as the doorbell and as the notice of the peer's death.
std::unique_ptr<gloo::transport::Link> makeLink(Descriptor socket, Side side, Pool& pool);

}  // namespace regloo::shm
