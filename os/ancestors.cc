#include "os/ancestors.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "gloo/common/string.h"

namespace regloo {

bool Ancestor::shares(const char* variable) const {
  const char* const value = std::getenv(variable);
  if (value == nullptr) {
    return false;
  }
  const std::string wanted = gloo::MakeString(variable, "=", value);
  std::ifstream environment(gloo::MakeString("/proc/", pid, "/environ"));
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (entry == wanted) {
      return true;
    }
  }
  return false;
}

std::vector<Ancestor> ancestors() {
  constexpr size_t kMaxDepth = 64;  // A /proc of another PID namespace could lead in a circle.
  std::vector<Ancestor> found;
  for (pid_t pid = ::getppid(); pid > 0 && found.size() < kMaxDepth;) {
    // "PID (PROGRAM) STATE PARENT ...", where PROGRAM may hold any character.
    std::ifstream file(gloo::MakeString("/proc/", pid, "/stat"));
    std::string stat;
    std::getline(file, stat, '\0');
    const size_t open = stat.find('(');
    const size_t close = stat.rfind(')');
    if (open == std::string::npos || close == std::string::npos) {
      break;
    }
    found.push_back({pid, stat.substr(open + 1, close - open - 1)});
    char state = 0;
    if (!(std::istringstream(stat.substr(close + 1)) >> state >> pid)) {
      break;
    }
  }
  return found;
}

}  // namespace regloo
