#pragma once

#include <string>

namespace regloo {

/// What the ranks of a job must prove that they know.
struct Secret {
  std::string text;    ///< Empty if there is none.
  std::string remedy;  ///< For ranks whose secrets differ, as a clause.
};

/// REGLOO_SECRET. Without it, a step of srun on several nodes has the contents of a private file in
/// the home directory, which the first rank to need it makes. Throws if that cannot be used.
Secret findSecret();

}  // namespace regloo
