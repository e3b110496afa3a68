#pragma once

#include <memory>
#include <string>

#include "gloo/rendezvous/store.h"

namespace regloo {

/// Opens the store that a URL names: `file:///dir`. The path is taken as it is, with no escapes.
/// Throws gloo::EnforceNotMet for any other form.
std::shared_ptr<gloo::rendezvous::Store> openStore(const std::string& url);

}  // namespace regloo
