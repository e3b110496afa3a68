#pragma once

#include <string>
#include <vector>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

/// One thing that `regloo doctor` says about a machine. The texts are for people, and may change.
struct Finding {
  enum class Status {
    Ok,
    Note,     ///< Worth knowing, but it does no harm.
    Warning,  ///< Jobs will run, but may be slow or fail at a larger size.
    Problem,  ///< Jobs will fail, or will not do as they were told.
  };

  std::string area;  ///< Such as "limits" or "ibverbs".
  std::string name;  ///< Unique within the area.
  Status status = Status::Ok;
  std::string value;     ///< The same on hosts that are set up alike.
  std::string remedy{};  ///< It may begin with the cause. Every warning and problem has one.
  std::string detail{};  ///< What differs even between such hosts, such as addresses.
};

/// Checks the limits, NICs, libraries and settings of this process, and sends nothing to another
/// host. It loads libibverbs, libfabric and the CUDA driver where they exist, and raises the soft
/// limit on locked memory to the hard one. No finding holds a secret or a password.
GLOO_API std::vector<Finding> examineMachine();

/// Whether gloo::connect() would look for other ranks.
GLOO_API bool isOneOfSeveralRanks();

GLOO_NAMESPACE_END
