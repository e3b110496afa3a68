#pragma once

#include "transport/fabric/rail.h"
#include "transport/libfabric/cards.h"

namespace regloo::libfabric {

/// Opens one of `rails` cards. Throws an IoException that names it.
std::unique_ptr<fabric::Rail> openRail(Card card, size_t rails);

}  // namespace regloo::libfabric
