#pragma once

#include <string>
#include <vector>

#include "engine/group/group.h"
#include "transport/tls/credentials.h"

namespace regloo {

/// All that it takes to call the ranks of a job. A rank keeps it in a file that has no name, and
/// that the kernel shows under /proc only to those who could read the process's memory anyway.
struct Notice {
  int pid = 0;
  std::string command;
  std::string secret;
  tls::Files tls;
  std::vector<Record> table;
};

/// Moves an engine's notice to the largest of its groups that is connected and open, if any is. One
/// is enough, as a rank's answer covers them all.
void renewNotice(const std::vector<Group*>& groups);

/// One for each job of this user that has a rank on this host, the largest first.
std::vector<Notice> findNotices();

}  // namespace regloo
