#pragma once

namespace regloo {

/// An object's place in a List. It leaves the list when it is destroyed.
template <typename T>
class Hook {
 public:
  explicit Hook(T* owner) : owner_(owner) {}
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;
  ~Hook() { unlink(); }

  bool linked() const { return next_ != this; }

  void unlink() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  template <typename>
  friend class List;

  T* owner_;
  Hook* previous_ = this;
  Hook* next_ = this;
};

/// A queue of objects that it does not own. It never allocates.
template <typename T>
class List {
 public:
  bool empty() const { return !head_.linked(); }
  T& front() const { return *head_.next_->owner_; }
  T& back() const { return *head_.previous_->owner_; }

  /// Null for the last.
  static T* after(const Hook<T>& hook) { return hook.next_->owner_; }

  /// Does nothing if the hook is already in a list.
  void pushBack(Hook<T>& hook) {
    if (!hook.linked()) {
      hook.previous_ = head_.previous_;
      hook.next_ = &head_;
      head_.previous_->next_ = &hook;
      head_.previous_ = &hook;
    }
  }

  T& popFront() {
    T& first = front();
    head_.next_->unlink();
    return first;
  }

  /// Moves all of `other` to this list, which is empty.
  void take(List& other) {
    if (!other.empty()) {
      head_.next_ = other.head_.next_;
      head_.previous_ = other.head_.previous_;
      head_.next_->previous_ = head_.previous_->next_ = &head_;
      other.head_.next_ = other.head_.previous_ = &other.head_;
    }
  }

  /// The first object that `test` accepts, or null. `test` may unlink the one that it accepts.
  template <typename Test>
  T* find(Test test) const {
    for (const Hook<T>* hook = head_.next_; hook != &head_; hook = hook->next_) {
      if (test(*hook->owner_)) {
        return hook->owner_;
      }
    }
    return nullptr;
  }

  /// `visit` may append to the list, and may unlink the object that it is given but no other.
  template <typename Visit>
  void forEach(Visit visit) const {
    for (const Hook<T>* previous = &head_; previous->next_ != &head_;) {
      const Hook<T>* current = previous->next_;
      visit(*current->owner_);
      if (previous->next_ == current) {
        previous = current;
      }
    }
  }

 private:
  Hook<T> head_{nullptr};
};

}  // namespace regloo
