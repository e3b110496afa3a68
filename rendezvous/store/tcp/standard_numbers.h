#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace regloo {

/// While it lives, no new descriptor gets the number of a standard stream that the process has
/// closed. It is for descriptors that other libraries open, which a Descriptor cannot move.
class StandardNumbersHeld {
 public:
  StandardNumbersHeld() {
    for (int& fd : held_) {
      // Reading and writing fail with EBADF, just as if the number were still free.
      fd = ::open("/", O_PATH | O_CLOEXEC);
      if (fd > STDERR_FILENO) {
        ::close(fd);
        fd = -1;
      }
    }
  }
  StandardNumbersHeld(const StandardNumbersHeld&) = delete;
  StandardNumbersHeld& operator=(const StandardNumbersHeld&) = delete;
  ~StandardNumbersHeld() {
    for (const int fd : held_) {
      if (fd >= 0) {
        ::close(fd);
      }
    }
  }

 private:
  std::array<int, STDERR_FILENO + 1> held_{};
};

}  // namespace regloo
