#include "engine/status/notice.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/bytes.h"
#include "engine/net/connector.h"
#include "gloo/common/logging.h"
#include "os/host.h"

namespace regloo {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFileName = "regloo-job";

std::array<std::string*, 4> pathsIn(tls::Files& files) {
  return {&files.key, &files.certificate, &files.caFile, &files.caPath};
}

// Processes come and go meanwhile.
std::vector<fs::path> entriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::end(entry);
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

// Nothing for one that is half written, of another version, or of another network namespace.
std::optional<Notice> readNotice(const fs::path& file) try {
  const std::string bytes = contentsOf(file);
  ByteReader in(bytes);
  if (in.value<uint32_t>() != kProtocolVersion || in.value<uint64_t>() != hostId()) {
    return std::nullopt;
  }
  Notice notice;
  notice.secret = in.text<uint32_t>();
  for (std::string* const path : pathsIn(notice.tls)) {
    *path = in.text<uint32_t>();
  }
  std::string_view rest = in.rest();
  do {
    notice.table.push_back(takeRecord(rest, static_cast<int>(notice.table.size())));
  } while (std::ssize(notice.table) < notice.table[0].size);
  return notice;
} catch (const gloo::IoException&) {
  return std::nullopt;
}

// A notice grows with the group, so in a large one only two ranks of each host keep it.
Descriptor postNotice(const Roster& roster) try {
  constexpr int kMostAllPosting = 256;
  if (roster.size() > kMostAllPosting && roster.localRank() >= 2) {
    return {};
  }
  const Connector& connector = roster.connector();
  std::string bytes =
      std::string(viewOf(kProtocolVersion)).append(viewOf(connector.endpoint().host));
  appendText<uint32_t>(bytes, connector.secret());
  tls::Files files = tls::Files::fromSettings();
  for (const std::string* const path : pathsIn(files)) {
    std::error_code error;
    appendText<uint32_t>(bytes, path->empty() ? "" : fs::absolute(*path, error).string());
  }
  for (int rank = 0; rank < roster.size(); rank++) {
    bytes += encode(roster.recordOf(rank));
  }
  Descriptor file(::memfd_create(kFileName, MFD_CLOEXEC), "memfd_create");
  return writeQuietly(file.get(), bytes) ? std::move(file) : Descriptor();
} catch (const gloo::IoException& error) {
  GLOO_DEBUG("`regloo status` will not find this rank: ", error.what());
  return {};
}

}  // namespace

void renewNotice(const std::vector<Group*>& groups) {
  const auto claim = [](const Group* group) {
    const Roster& roster = group->roster();
    const bool suits = roster.knowsAll() && !roster.provisional() && !group->failure().closed();
    return std::pair(suits ? roster.size() : 0, group->notice.get() >= 0);
  };
  Group* const best = *std::ranges::max_element(groups, {}, claim);
  if (const auto [size, posted] = claim(best); size > 1 && !posted) {
    std::ranges::for_each(groups, [](Group* other) { other->notice = {}; });
    best->notice = postNotice(best->roster());
  }
}

std::vector<Notice> findNotices() {
  const std::string wanted = gloo::MakeString("/memfd:", kFileName, " (deleted)");
  std::vector<Notice> notices;
  for (const fs::path& process : entriesOf("/proc")) {
    struct stat status {};
    const int pid = static_cast<int>(std::strtol(process.filename().c_str(), nullptr, 10));
    if (pid == 0 || ::stat(process.c_str(), &status) != 0 || status.st_uid != ::geteuid()) {
      continue;
    }
    for (const fs::path& file : entriesOf(process / "fd")) {
      std::error_code error;
      auto notice = fs::read_symlink(file, error) == wanted ? readNotice(file) : std::nullopt;
      if (notice && std::ranges::none_of(notices, [&](const Notice& known) {
            return known.table[0].sameOwner(notice->table[0]);
          })) {
        notice->pid = pid;
        notice->command = contentsOf(process / "cmdline");
        std::ranges::replace(notice->command, '\0', ' ');
        notice->command.erase(notice->command.find_last_not_of(' ') + 1);
        notices.push_back(std::move(*notice));
      }
    }
  }
  std::ranges::stable_sort(notices, std::greater(),
                           [](const Notice& notice) { return notice.table.size(); });
  return notices;
}

}  // namespace regloo
