#pragma once

#include <string>

namespace regloo::python {

/// Leaves a store's file to its owner alone, and creates it so if it is missing. Throws an
/// IoException if others would keep their access.
void makePrivate(const std::string& path, int rank);

}  // namespace regloo::python
