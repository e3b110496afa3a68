#pragma once

#include <string>

namespace regloo {

/// What to dial for a node of Slurm's: its name, or if that does not resolve, the NodeAddr that
/// `scontrol` shows.
std::string slurmAddressOf(const std::string& node);

}  // namespace regloo
