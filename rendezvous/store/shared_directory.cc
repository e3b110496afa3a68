#include "rendezvous/store/shared_directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <random>
#include <utility>

#include "common/errors.h"
#include "gloo/common/error.h"

namespace regloo {
namespace {

struct Closer {
  void operator()(FILE* file) const { static_cast<void>(std::fclose(file)); }
  void operator()(DIR* directory) const { ::closedir(directory); }
};
using File = std::unique_ptr<FILE, Closer>;

[[noreturn]] void throwIoError(const char* action, const std::string& path, int error) {
  throw gloo::IoException(gloo::MakeString(
      "Cannot ", action, " ", path, ": ", errnoText(error),
      ". A file store needs a directory that every rank can read and write, with room to spare,"
      " and all ranks must run as one user."));
}

// ESTALE means that a cached NFS handle is out of date: looking again after a refresh settles it.
bool meansAbsent(int error) {
  return error == ENOENT || error == ESTALE;
}

/// A file under a name that no other host picks, removed when this goes.
class Draft {
 public:
  explicit Draft(const std::string& directory) {
    std::random_device random;
    path_ = gloo::MakeString(directory, "/.draft-", random(), "-", random(), "-", ::getpid());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { ::unlink(path_.c_str()); }

  void write(std::span<const char> data) const {
    // Records hold keys, so only this user may read.
    const int fd =
        ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    File file(fd >= 0 ? ::fdopen(fd, "w") : nullptr);
    if (!file && fd >= 0) {
      ::close(fd);
    }
    // NFS may report a failed write only at fsync or close.
    if (!file ||
        (!data.empty() && std::fwrite(data.data(), 1, data.size(), file.get()) != data.size()) ||
        std::fflush(file.get()) != 0 || ::fsync(::fileno(file.get())) != 0 ||
        std::fclose(file.release()) != 0) {
      throwIoError("write", path_, errno);
    }
  }

  /// Makes it empty, if the directory allows.
  void touch() const { const File file(std::fopen(path_.c_str(), "wxe")); }

  /// Gives the file its final name, unless that is taken. Returns 0 or an errno value.
  int commit(const std::string& target) const {
    if (::link(path_.c_str(), target.c_str()) == 0) {
      return 0;
    }
    const int error = errno;
    // If an NFS server's reply is lost, the repeated request fails although the link was made.
    struct stat status {};
    if (::stat(path_.c_str(), &status) == 0 && status.st_nlink == 2) {
      return 0;
    }
    if (error != EPERM && error != EOPNOTSUPP && error != ENOSYS) {
      return error;
    }
    // No hard links here (SMB, some FUSE mounts). Readers still never see half a file, but of two
    // writers that race for one name both may succeed.
    if (::stat(target.c_str(), &status) == 0) {
      return EEXIST;
    }
    return moveTo(target);
  }

  /// Returns 0 or an errno value.
  int moveTo(const std::string& target) const {
    // ENOENT: the request was repeated after it had succeeded.
    return std::rename(path_.c_str(), target.c_str()) == 0 || errno == ENOENT ? 0 : errno;
  }

 private:
  std::string path_;
};

}  // namespace

SharedDirectory::SharedDirectory(const std::string& path) {
  std::error_code error;
  path_ = std::filesystem::canonical(path, error);
  if (error || !std::filesystem::is_directory(path_, error)) {
    throwBadArgument(gloo::MakeString(
        "Cannot use \"", path, "\" for a file store: ", errnoText(error ? error.value() : ENOTDIR),
        ". Give an existing directory that all ranks share."));
  }
}

bool SharedDirectory::publish(const std::string& name, std::span<const char> data) const {
  const Draft draft(path_);
  draft.write(data);
  const int error = draft.commit(pathOf(name));
  if (error != 0 && error != EEXIST) {
    throwIoError("create", pathOf(name), error);
  }
  return error == 0;
}

void SharedDirectory::replace(const std::string& name, std::span<const char> data) const {
  const Draft draft(path_);
  draft.write(data);
  if (const int error = draft.moveTo(pathOf(name)); error != 0) {
    throwIoError("replace", pathOf(name), error);
  }
}

void SharedDirectory::remove(const std::string& name) const {
  if (::unlink(pathOf(name).c_str()) != 0 && !meansAbsent(errno)) {
    throwIoError("remove", pathOf(name), errno);
  }
}

bool SharedDirectory::contains(const std::string& name) const {
  const std::string path = pathOf(name);
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0) {
    return true;
  }
  if (!meansAbsent(errno)) {
    throwIoError("look for", path, errno);
  }
  return false;
}

std::optional<std::vector<char>> SharedDirectory::read(const std::string& name) const {
  const std::string path = pathOf(name);
  const File file(std::fopen(path.c_str(), "re"));
  if (file) {
    std::vector<char> data;
    std::array<char, 4096> block{};
    while (std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
      const size_t size = std::fread(block.data(), 1, block.size(), file.get());
      data.insert(data.end(), block.data(), block.data() + size);
    }
    if (std::ferror(file.get()) == 0) {
      return data;
    }
  }
  if (!meansAbsent(errno)) {
    throwIoError("read", path, errno);
  }
  return std::nullopt;
}

void SharedDirectory::refresh() const {
  // Mounted with nocto, a client learns that the directory has changed only by changing it.
  constexpr std::chrono::seconds kTouchInterval{1};
  if (const auto now = Clock::now(); now - touchedAt_.load() >= kTouchInterval) {
    touchedAt_ = now;
    Draft(path_).touch();
  }
  // Opening and starting to list it makes an NFS client ask the server whether it has changed.
  const std::unique_ptr<DIR, Closer> directory(::opendir(path_.c_str()));
  if (directory) {
    std::ignore = ::readdir(directory.get());
  } else if (errno != ESTALE) {
    throwIoError("list", path_, errno);
  }
}

}  // namespace regloo
