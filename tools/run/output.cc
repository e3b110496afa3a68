#include "tools/run/output.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <string_view>
#include <utility>

namespace regloo::tools {

namespace {

// Longer lines are split, to bound memory. It is also the most that a pipe holds.
constexpr size_t kMaxLineBytes = size_t{1} << 20;

// The length of the first line with its ending, or 0 if it is unfinished. A lone carriage return
// ends a line too, so that progress bars show.
size_t firstLineLength(std::string_view text) {
  const size_t end = text.find_first_of("\r\n");
  if (end == std::string_view::npos || text.substr(end) == "\r") {
    return 0;
  }
  return end + (text.substr(end, 2) == "\r\n" ? 2 : 1);
}

bool writable(int descriptor) {
  pollfd interest{descriptor, POLLOUT, 0};
  return poll(&interest, 1, 0) > 0;
}

}  // namespace

File Output::addSource(std::string label, int destination) {
  Pipe pipe = openPipeLike(destination);
  fcntl(pipe.reader.get(), F_SETFL, O_NONBLOCK);
  sources_.push_back({std::move(pipe.reader), std::move(label), destination, ""});
  return std::move(pipe.writer);
}

void Output::say(const std::string& message) {
  for (Source& source : sources_) {
    read(source);
  }
  queue_.push_back({STDERR_FILENO, "regloo: " + message + "\n"});
}

std::vector<pollfd> Output::interests() const {
  if (!queue_.empty()) {
    return {{queue_.front().destination, POLLOUT, 0}};
  }
  std::vector<pollfd> interests;
  interests.reserve(sources_.size());
  for (const Source& source : sources_) {
    interests.push_back({source.file.get(), POLLIN, 0});
  }
  return interests;
}

void Output::advance() {
  if (queue_.empty()) {
    for (Source& source : sources_) {
      read(source);
    }
  }
  write();
}

void Output::closeSources() {
  for (Source& source : sources_) {
    read(source);
    queueLines(source, /*atEnd=*/true);
  }
  sources_.clear();
}

void Output::read(Source& source) {
  std::array<char, PIPE_BUF> buffer{};
  for (size_t total = 0; source.file.get() >= 0 && total < kMaxLineBytes;) {
    const ssize_t got = ::read(source.file.get(), buffer.data(), buffer.size());
    if (got > 0) {
      source.unfinished.append(buffer.data(), got);
      total += got;
    } else if (got < 0 && errno == EAGAIN) {
      break;
    } else {
      source.file = File();  // A pipe ends with 0, and a pseudo-terminal with EIO.
    }
  }
  queueLines(source, /*atEnd=*/source.file.get() < 0);
}

void Output::queueLines(Source& source, bool atEnd) {
  std::string lines;
  std::string_view rest = source.unfinished;
  while (const size_t length = firstLineLength(rest)) {
    lines.append(source.label).append(rest.substr(0, length));
    rest.remove_prefix(length);
  }
  if (!rest.empty() && (atEnd || rest.size() > kMaxLineBytes)) {
    lines.append(source.label).append(rest).append("\n");
    rest = {};
  }
  source.unfinished.erase(0, source.unfinished.size() - rest.size());
  if (!lines.empty()) {
    queue_.push_back({source.destination, std::move(lines)});
  }
}

void Output::write() {
  while (!queue_.empty() && writable(queue_.front().destination)) {
    Text& text = queue_.front();
    // A pipe that polls as writable takes this much without blocking.
    const size_t length = std::min<size_t>(PIPE_BUF, text.bytes.size() - text.written);
    const ssize_t written = ::write(text.destination, &text.bytes[text.written], length);
    if (written >= 0) {
      text.written += written;
    } else if (errno != EAGAIN) {
      error_ = error_ != 0 ? error_ : errno;
      text.written = text.bytes.size();
    }
    if (text.written == text.bytes.size()) {
      queue_.pop_front();
    }
  }
}

}  // namespace regloo::tools
