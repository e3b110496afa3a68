#include "python/core/private_file.h"

#include <sys/stat.h>

#include <system_error>

#include "gloo/common/error.h"
#include "gloo/common/string.h"
#include "gloo/common/utils.h"

namespace regloo::python {

// The file is never opened: closing it would drop the locks that other threads hold on it.
void makePrivate(const std::string& path, int rank) {
  constexpr mode_t kOthers = S_IRWXG | S_IRWXO;
  if (::mknod(path.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0) == 0) {
    return;
  }
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0 ||
      ((status.st_mode & kOthers) != 0 && ::chmod(path.c_str(), status.st_mode & S_IRWXU) != 0)) {
    const std::string cause = std::generic_category().message(errno);
    throw gloo::IoException(gloo::MakeString(
        "Rank ", rank, " (", gloo::getHostname(),
        ") cannot keep other users from the store's file ", path, ", which is to hold its key: ",
        cause, ". Give the store a file of your own, on a file system that has permissions."));
  }
}

}  // namespace regloo::python
