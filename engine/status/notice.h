#pragma once

#include <string>
#include <vector>

#include "engine/net/roster.h"
#include "os/descriptor.h"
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

/// The notice lasts as long as the descriptor, which is empty if there can be none.
Descriptor postNotice(const Roster& roster);

/// One for each job of this user that has a rank on this host, the largest first.
std::vector<Notice> findNotices();

}  // namespace regloo
