#pragma once

#include <string>

#include "gloo/transport/tcp/attr.h"

namespace regloo::tcp {

using Attr = gloo::transport::tcp::attr;

/// Fills in the address to listen on. Throws EnforceNotMet, with what was tried, if there is none.
Attr chooseAddress(const Attr& wanted);

/// The interface that holds a chosen address, or "" if none does.
std::string interfaceOf(const Attr& chosen);

/// A chosen address as text.
std::string addressText(const Attr& chosen);

}  // namespace regloo::tcp
