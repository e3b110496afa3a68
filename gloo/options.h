#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "gloo/context.h"

GLOO_NAMESPACE_BEGIN
namespace detail {

/// The equally large buffers on one side of a call. A single one costs no allocation.
class GLOO_API Buffers {
 public:
  using Unbound = std::unique_ptr<transport::UnboundBuffer>;

  template <typename T>
  void set(T* ptr, size_t elements) {
    reset(1, elements, sizeof(T));
    first_ = erase(ptr);
  }

  template <typename T>
  void set(T* const* ptrs, size_t count, size_t elements) {
    reset(count, elements, sizeof(T));
    first_ = count > 0 ? erase(ptrs[0]) : nullptr;
    for (size_t i = 1; i < count; i++) {
      rest_.push_back(erase(ptrs[i]));
    }
  }

  /// These throw EnforceNotMet if a buffer is null, or their sizes differ.
  void set(Unbound buffer);
  void set(std::vector<Unbound> buffers);

  bool empty() const { return count_ == 0; }
  size_t count() const { return count_; }
  size_t bytes() const { return bytes_; }  ///< Of each.
  void* operator[](size_t index) const { return index == 0 ? first_ : rest_[index - 1]; }

 private:
  static void* erase(const void* ptr) { return const_cast<void*>(ptr); }

  void reset(size_t count, size_t elements, size_t elementSize) {
    if (__builtin_mul_overflow(elements, elementSize, &bytes_)) {
      rejectCount(elements);
    }
    count_ = count;
    rest_.clear();
    owned_.clear();
  }
  [[noreturn]] static void rejectCount(size_t elements);

  void* first_ = nullptr;
  std::vector<void*> rest_;
  size_t count_ = 0;
  size_t bytes_ = 0;
  std::vector<Unbound> owned_;
};

/// What the options of all function-style collectives share. Setting a buffer again replaces it.
class GLOO_API Options {
 public:
  /// Threads may run collectives at once on one context if their tags differ.
  void setTag(uint32_t tag) { call_.tag = tag; }
  /// For the whole call; kNoTimeout waits for ever. The default is the context's.
  void setTimeout(std::chrono::milliseconds timeout);

 protected:
  Options(std::shared_ptr<Context> context, CollectiveKind collective)
      : context_(std::move(context)) {
    call_.collective = collective;
    call_.glooSemantics = true;
    if (!context_) {
      reject("the context is null");
    }
    call_.timeout = context_->getTimeout();
  }

  /// Sets one side's buffers, and captures their element type.
  template <typename T, typename... Args>
  void set(Buffers& side, Args&&... args) {
    side.set(std::forward<Args>(args)...);
    call_.setElementType<T>();
    applyReduction_ = [](const Reduction& reduction, Call& call) {
      reduction.applyTo<std::remove_cv_t<T>>(call);
    };
  }

  /// The elements in each of a side's buffers. Throws unless that is a whole number.
  size_t elements(const Buffers& side) const;
  /// Throws EnforceNotMet, naming the collective and the rank.
  [[noreturn]] void reject(const std::string& problem) const;

  std::shared_ptr<Context> context_;
  Call call_;  ///< Without its buffers and counts.
  Buffers inputs_;
  Buffers outputs_;
  /// Reduction::applyTo for the captured type; null until a buffer is set.
  void (*applyReduction_)(const Reduction&, Call&) = nullptr;
};

/// Options with one input and one output.
class GLOO_API PlainOptions : public Options {
 public:
  template <typename T>
  void setInput(T* ptr, size_t elements) {
    set<T>(inputs_, ptr, elements);
  }
  template <typename T>
  void setInput(std::unique_ptr<transport::UnboundBuffer> buf) {
    set<T>(inputs_, std::move(buf));
  }
  template <typename T>
  void setOutput(T* ptr, size_t elements) {
    set<T>(outputs_, ptr, elements);
  }
  template <typename T>
  void setOutput(std::unique_ptr<transport::UnboundBuffer> buf) {
    set<T>(outputs_, std::move(buf));
  }

 protected:
  using Options::Options;
};

/// Options of a collective that reduces.
class GLOO_API ReducingOptions : public PlainOptions {
 public:
  /// Output, two inputs and a count. It must be commutative and associative.
  using Func = ReduceFunction;

  void setReduceFunction(Func fn) { reduction_ = std::move(fn); }
  /// Picks the right overload of `&gloo::sum<T>`, with no cast.
  template <typename = void>
  void setReduceFunction(Reduction::Pointer fn) {
    reduction_ = fn;
  }
  void setMaxSegmentSize(size_t bytes) { call_.segmentBytes = bytes; }

 protected:
  using PlainOptions::PlainOptions;

  /// The call from `input`, which may be the output, to the first output.
  Call reducingCall(const void* input) const;

  Reduction reduction_{Op::Custom};
};

}  // namespace detail
GLOO_NAMESPACE_END
