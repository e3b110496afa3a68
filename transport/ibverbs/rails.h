#pragma once

#include "transport/fabric/rail.h"
#include "transport/ibverbs/ports.h"

namespace regloo::ibverbs {

/// One rail, on a port from `choosePort`. Throws an IoException if it cannot be set up.
fabric::Rails openRails(const Port& port);

}  // namespace regloo::ibverbs
