#include "rendezvous/launcher/private_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "common/errors.h"
#include "gloo/common/error.h"

namespace regloo {
namespace {

[[noreturn]] void refuse(const std::string& path, const std::string& reason) {
  throw gloo::IoException("Cannot use " + path + " as a private directory: " + reason +
                          ". Set TMPDIR to a directory of your own.");
}

}  // namespace

PrivateDirectory::PrivateDirectory(std::string path) : path_(std::move(path)) {
  while (!enter()) {
  }
}

PrivateDirectory::~PrivateDirectory() {
  ::flock(directory_.get(), LOCK_UN);
  if (::flock(directory_.get(), LOCK_EX | LOCK_NB) == 0 && isStillAtPath()) {
    ::rmdir(path_.c_str());
  }
}

// False if a process that was leaving removed the directory meanwhile.
bool PrivateDirectory::enter() {
  if (::mkdir(path_.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    refuse(path_, errnoText(errno));
  }
  const int fd = ::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (fd < 0 && errno == ENOENT) {
    return false;
  }
  if (fd < 0 && errno != EMFILE) {  // Descriptor explains that one better.
    refuse(path_, errnoText(errno));
  }
  directory_ = Descriptor(fd, "open");

  struct stat status {};
  if (::fstat(directory_.get(), &status) != 0) {
    refuse(path_, errnoText(errno));
  }
  if (status.st_uid != ::geteuid()) {
    refuse(path_, "it belongs to user " + std::to_string(status.st_uid));
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    refuse(path_, "other users have access to it");
  }
  // Where locks do not work, the destructor gets none either, and leaves the directory.
  while (::flock(directory_.get(), LOCK_SH) != 0 && errno == EINTR) {
  }
  return isStillAtPath();
}

bool PrivateDirectory::isStillAtPath() const {
  struct stat held {};
  struct stat named {};
  return ::fstat(directory_.get(), &held) == 0 && ::lstat(path_.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

}  // namespace regloo
