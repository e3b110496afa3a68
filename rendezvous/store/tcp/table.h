#pragma once

#include <map>
#include <string>
#include <string_view>

namespace regloo::tcp_store {

/// A server's keys and values, within a budget of bytes.
class Table {
 public:
  explicit Table(size_t maxBytes) : room_(maxBytes) {}

  /// Null if the key is unset.
  const std::string* find(std::string_view key) const {
    const auto entry = entries_.find(key);
    return entry == entries_.end() ? nullptr : &entry->second;
  }

  /// Returns false, and changes nothing, if there is no room.
  bool put(std::string_view key, std::string_view value) {
    const std::string* const old = find(key);
    const size_t room = room_ + (old != nullptr ? costOf(key, *old) : 0);
    if (costOf(key, value) > room) {
      return false;
    }
    // A swap, since assigning a short value would keep the memory of a long one.
    std::string(value).swap(entries_[std::string(key)]);
    room_ = room - costOf(key, value);
    return true;
  }

  void removeIf(std::string_view key, std::string_view value) {
    if (const auto entry = entries_.find(key); entry != entries_.end() && entry->second == value) {
      entries_.erase(entry);
      room_ += costOf(key, value);
    }
  }

 private:
  static size_t costOf(std::string_view key, std::string_view value) {
    constexpr size_t kBookkeeping = 128;
    return kBookkeeping + key.size() + value.size();
  }

  std::map<std::string, std::string, std::less<>> entries_;
  size_t room_;
};

}  // namespace regloo::tcp_store
