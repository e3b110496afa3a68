#include "engine/trace/trace.h"

#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "common/deadline.h"
#include "common/settings.h"
#include "engine/base/wording.h"
#include "gloo/common/utils.h"
#include "os/host.h"

namespace regloo {
namespace {

// MakeString would follow the application's locale, which may put commas in numbers.
using std::to_string;

/// A JSON string. Bytes beyond ASCII are taken as Latin-1, since they may not be valid UTF-8.
std::string jsonString(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string json = "\"";
  for (const unsigned char byte : text) {
    if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\') {
      json += {'\\', 'u', '0', '0', kDigits[byte / 16], kDigits[byte % 16]};
    } else {
      json += static_cast<char>(byte);
    }
  }
  return json + '"';
}

/// Real process ids repeat from host to host.
uint32_t freshId() {
  return 1 + randomId() % (uint32_t{1} << 30);
}

}  // namespace

std::unique_ptr<Trace> Trace::fromSettings() {
  const auto path = readText(kTraceSetting);
  return path ? std::make_unique<Trace>(*path) : nullptr;
}

Trace::Trace(const std::string& path)
    : file_(path),
      wallClockLead_(std::chrono::system_clock::now().time_since_epoch() -
                     Clock::now().time_since_epoch()) {}

Trace::Track& Trace::trackOf(int rank, int size) {
  Track& track = tracks_[{rank, size}];
  if (track.id == 0) {
    track.id = freshId();
    const std::string name = "rank " + to_string(rank) + " of " + to_string(size) + " (" +
                             gloo::getHostname() + ", pid " + to_string(::getpid()) + ")";
    write('M', track.id, 0, "process_name", R"("name":)" + jsonString(name));
    write('M', track.id, 0, "process_sort_index", R"("sort_index":)" + to_string(rank));
  }
  return track;
}

size_t Trace::freeRow(Track& track) {
  const size_t row = std::ranges::find(track.rows, false, &Row::busy) - track.rows.begin();
  if (row == track.rows.size()) {
    track.rows.push_back({row == 0 ? track.id : freshId(), false});
    const std::string name = row == 0 ? "calls" : "overlapping calls " + to_string(row);
    write('M', track.id, track.rows[row].id, "thread_name", R"("name":)" + jsonString(name));
  }
  return row;
}

void Trace::write(char phase, uint32_t track, uint32_t row, const std::string& name,
                  const std::string& arguments) {
  const auto now = Clock::now().time_since_epoch() + wallClockLead_;
  const auto microseconds = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
  std::string event = R"({"ph":")";
  event += phase;
  event.append(R"(","pid":)").append(to_string(track));
  event.append(R"(,"tid":)").append(to_string(row));
  event.append(R"(,"ts":)").append(to_string(microseconds));
  if (!name.empty()) {
    event.append(R"(,"name":)").append(jsonString(name));
  }
  file_.append(event + R"(,"args":{)" + arguments + "}}");
}

Trace::Span::Span(Trace& trace, int rank, int size, const std::string& name,
                  const std::optional<Sequence>& sequence)
    : trace_(trace), track_(trace.trackOf(rank, size)), row_(trace.freeRow(track_)) {
  trace_.write('B', track_.id, track_.rows[row_].id, name,
               sequence ? R"("tag":)" + to_string(sequence->tag) + R"(,"sequence":)" +
                              to_string(sequence->number)
                        : "");
  track_.rows[row_].busy = true;
}

Trace::Span::~Span() {
  try {
    if (open_) {
      close(R"("abandoned":true)");
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it shows as unfinished
  }
}

void Trace::Span::end(const std::exception_ptr& error) {
  close(error ? R"("error":)" + jsonString(textOf(error)) : "");
  if (error) {
    trace_.write('i', track_.id, track_.rows[row_].id, "failed",
                 R"("error":)" + jsonString(textOf(error)));
  }
}

void Trace::Span::close(const std::string& arguments) {
  open_ = false;
  trace_.write('E', track_.id, track_.rows[row_].id, {}, arguments);
  track_.rows[row_].busy = false;
}

}  // namespace regloo
