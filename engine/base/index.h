#pragma once

#include <boost/intrusive/set.hpp>

namespace regloo {

/// Finds objects that it does not own by a name, and never allocates. Objects with equal names stay
/// in the order of their insertion.
template <typename Name, typename T>
class Index {
 public:
  /// An object's place in an index. It leaves when it is destroyed.
  struct Entry : boost::intrusive::set_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    explicit Entry(T* owner) : owner(owner) {}
    T* owner;
    Name name{};
  };

  bool empty() const { return entries_.empty(); }

  /// Takes the entry out of any index that it is in.
  void insert(Entry& entry, const Name& name) {
    entry.unlink();
    entry.name = name;
    entries_.insert(entry);
  }

  /// The first with this name that `test` accepts, or null.
  template <typename Test>
  T* find(const Name& name, Test test) const {
    for (auto at = entries_.lower_bound(name); at != entries_.end() && at->name == name; ++at) {
      if (test(*at->owner)) {
        return at->owner;
      }
    }
    return nullptr;
  }
  T* find(const Name& name) const {
    return find(name, [](const T& /*any*/) { return true; });
  }

  /// The first with this name or a later one, or null.
  T* firstFrom(const Name& name) const {
    const auto at = entries_.lower_bound(name);
    return at != entries_.end() ? at->owner : nullptr;
  }

 private:
  struct NameOf {
    using type = Name;  // NOLINT(readability-identifier-naming)
    const Name& operator()(const Entry& entry) const { return entry.name; }
  };

  boost::intrusive::multiset<Entry, boost::intrusive::key_of_value<NameOf>,
                             boost::intrusive::constant_time_size<false>>
      entries_;
};

}  // namespace regloo
