#include "rendezvous/launcher/secret.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "common/errors.h"
#include "common/settings.h"
#include "common/text.h"
#include "gloo/common/error.h"
#include "gloo/common/utils.h"
#include "os/host.h"
#include "rendezvous/launcher/launcher.h"
#include "rendezvous/store/shared_directory.h"

namespace regloo {
namespace {

using gloo::MakeString;

constexpr const char* kFileName = "secret";

// `srun --export` may leave HOME out.
std::string homeDirectory() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  if (const auto home = readText({"HOME", "a directory"})) {
    return *home;
  }
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "~";
}

[[noreturn]] void refuseSecret(const std::string& path, const std::string& reason) {
  throw gloo::IoException(MakeString("Cannot use ", path, " on ", gloo::getHostname(),
                                     " for the secret of a job under srun: ", reason,
                                     ". Correct that, or give all ranks the same ",
                                     kSecretSetting.name, "."));
}

std::string readOrMake(const std::string& folder) {
  if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    refuseSecret(folder, errnoText(errno));
  }
  const SharedDirectory directory(folder);
  const std::string path = directory.pathOf(kFileName);
  if (!directory.contains(kFileName)) {
    if (::access(folder.c_str(), W_OK) != 0) {
      refuseSecret(folder, errnoText(errno));
    }
    directory.publish(kFileName, std::to_string(randomId()) + std::to_string(randomId()) + "\n");
    directory.refresh();  // Another node may have been first.
  }
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    refuseSecret(path, errnoText(errno));
  }
  if (status.st_uid != ::geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    refuseSecret(path,
                 "other users have access to it, so remove it, or make it yours with mode 600");
  }
  const std::vector<char> contents = directory.read(kFileName).value_or(std::vector<char>());
  const std::string_view text = withoutBlanks({contents.data(), contents.size()});
  if (text.empty()) {
    refuseSecret(path, "it is empty, so remove it");
  }
  return std::string(text);
}

}  // namespace

Secret findSecret() {
  const auto given = readText(kSecretSetting);
  if (given || !spansSlurmNodes()) {
    return {given.value_or(""), MakeString("give all ranks the same ", kSecretSetting.name)};
  }
  const std::string folder = homeDirectory() + "/.regloo";
  return {readOrMake(folder),
          MakeString("under srun the secret is in ", folder, "/", kFileName,
                     ", so copy that file to every node that does not share this home directory,"
                     " or give all ranks the same ",
                     kSecretSetting.name)};
}

}  // namespace regloo
