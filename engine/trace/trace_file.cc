#include "engine/trace/trace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/errors.h"
#include "common/settings.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"
#include "os/host.h"

namespace regloo {
namespace {

/// How every trace starts. The first byte is the header, and the rest belongs to the first event.
constexpr std::string_view kStart = "[\n{\"ph\":";

std::string pathForThisHost(const std::string& path) {
  const std::filesystem::path directory = std::filesystem::path(path).parent_path() / ".";
  return appendsCanCollide(directory) ? path + "." + gloo::getHostname() : path;
}

Descriptor openTrace(const std::string& path) {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666),
                  "open");
  if (struct stat status{}; ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw gloo::IoException("it is not a regular file");
  }
  std::array<char, kStart.size()> start{};
  const ssize_t length = ::pread(file.get(), start.data(), start.size(), 0);
  if (length < 0 || !kStart.starts_with({start.data(), static_cast<size_t>(length)})) {
    throw gloo::IoException("it already holds something other than a trace");
  }
  // Ranks that all find it empty write the same byte in the same place, and so need no lock.
  if (length == 0 && !writeQuietly(file.get(), kStart.substr(0, 1))) {
    throwSystemError("write");
  }
  ::fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

}  // namespace

TraceFile::TraceFile(const std::string& path) : path_(pathForThisHost(path)) {
  try {
    file_ = openTrace(path_);
  } catch (const gloo::IoException& error) {
    throwBadArgument(gloo::MakeString(kTraceSetting.name, " names ", path_, ", which ",
                                      gloo::getHostname(), " cannot write to: ", error.what(),
                                      ". Name a new file in a directory that exists."));
  }
}

void TraceFile::append(const std::string& event) {
  // The line break comes first, so that an event that was cut short spoils no other.
  if (file_.get() >= 0 && !writeQuietly(file_.get(), "\n" + event + ",")) {
    const int error = errno;
    file_ = {};
    GLOO_WARN("The trace of ", gloo::getHostname(), " ends here, as ", path_,
              " cannot be written: ", errnoText(error));
  }
}

}  // namespace regloo
