#pragma once

namespace regloo::libfabric {

/// Sets the variables that libfabric reads on its first use and has no other way to be told, unless
/// the user has set them. Only the first call does anything.
void prepareEnvironment(bool efaWanted);

}  // namespace regloo::libfabric
