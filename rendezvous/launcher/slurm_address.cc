#include "rendezvous/launcher/slurm_address.h"

#include <array>
#include <cstdio>
#include <memory>
#include <sstream>

#include "os/net/host_name.h"
#include "os/net/socket_address.h"
#include "rendezvous/store/store_connection.h"

namespace regloo {
namespace {

std::string outputOf(const std::string& command) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(::popen(command.c_str(), "re"),
                                                             ::pclose);
  std::string output;
  for (std::array<char, 1024> line{};
       pipe && std::fgets(line.data(), line.size(), pipe.get()) != nullptr;) {
    output += line.data();
  }
  return output;
}

}  // namespace

std::string slurmAddressOf(const std::string& node) {
  constexpr std::string_view kField = "NodeAddr=";
  // Only an address's zone could hold something that means anything to the shell.
  if (!isHostName(node) || node.find(':') != std::string::npos ||
      !resolveWithin(node, kAttemptTime).empty()) {
    return node;
  }
  std::istringstream fields(outputOf("scontrol show node " + node + " </dev/null 2>/dev/null"));
  for (std::string field; fields >> field;) {
    if (field.starts_with(kField) && isHostName(field.substr(kField.size()))) {
      return field.substr(kField.size());
    }
  }
  return node;
}

}  // namespace regloo
