#pragma once

#include <pybind11/pybind11.h>

#include "python/backend/job.h"

/// The future of a collective as Python sees it, and those made from it with `then`. They differ
/// from torch's only in that a callback takes a place in the group's start queue when attached.
namespace regloo::pytorch::futures {

/// Adds their class to the module.
void define(pybind11::module_& module);

/// That of a message is torch's own: it may complete long after later collectives, or never.
pybind11::object of(Job& job);

}  // namespace regloo::pytorch::futures
