#pragma once

#include <map>
#include <memory>
#include <mutex>

namespace regloo::cuda {

/// Hands out parts of memory that it never touches. Any thread may use it.
class Arena {
  struct GiveBack {
    void operator()(char* data) const noexcept { arena->giveBack(data); }
    Arena* arena;
    size_t size;
  };

 public:
  static constexpr size_t kAlignment = 256;
  using Block = std::unique_ptr<char, GiveBack>;
  static size_t sizeOf(const Block& block) { return block.get_deleter().size; }

  /// No block spans two such parts.
  void add(char* data, size_t size);
  /// Null if there is no room, or less than `spare` would be left.
  Block take(size_t size, size_t spare = 0);

 private:
  struct Range {
    size_t size;
    bool free;
    bool continues;  // The one before it is of the same part.
  };

  void giveBack(char* data) noexcept;

  std::mutex mutex_;
  std::map<char*, Range> ranges_;
  char* firstFree_ = nullptr;  // None that is free lies before it.
  size_t free_ = 0;
};

}  // namespace regloo::cuda
