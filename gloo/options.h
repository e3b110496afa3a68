#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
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
    if (elements > PTRDIFF_MAX / elementSize) {
      rejectCount(elements);
    }
    count_ = count;
    bytes_ = elements * elementSize;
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

/// What the options of all function-style collectives share. Each makes public the setters that it
/// has. Counts are in elements, and setting a buffer again replaces it.
class GLOO_API Options {
 public:
  /// Threads may run collectives at once on one context if their tags differ.
  void setTag(uint32_t tag) { call_.tag = tag; }
  /// For the whole call; kNoTimeout waits for ever. The default is the context's.
  void setTimeout(std::chrono::milliseconds timeout);

 protected:
  using Unbound = Buffers::Unbound;
  static constexpr int kNoRoot = -1;

  Options(std::shared_ptr<Context> context, CollectiveKind collective, int root = 0)
      : context_(std::move(context)) {
    call_.collective = collective;
    call_.root = root;
    call_.semantics = Semantics::GlooFunction;
    call_.compareTypes = false;
    call_.timeout = this->context().getTimeout();
  }

  void setRoot(int root) { call_.root = root; }

  template <typename T>
  void setInput(T* ptr, size_t elements) {
    set<T>(inputs_, ptr, elements);
  }
  template <typename T>
  void setInput(Unbound buf) {
    set<T>(inputs_, std::move(buf));
  }

  template <typename T>
  void setOutput(T* ptr, size_t elements) {
    set<T>(outputs_, ptr, elements);
  }
  template <typename T>
  void setOutput(Unbound buf) {
    set<T>(outputs_, std::move(buf));
  }

  template <typename T>
  void setInputs(std::vector<Unbound> bufs) {
    set<T>(inputs_, std::move(bufs));
  }
  template <typename T>
  void setInputs(std::vector<T*> ptrs, size_t elements) {
    set<T>(inputs_, ptrs.data(), ptrs.size(), elements);
  }
  template <typename T>
  void setInputs(T** ptrs, size_t len, size_t elements) {
    set<T>(inputs_, ptrs, len, elements);
  }

  template <typename T>
  void setOutputs(std::vector<Unbound> bufs) {
    set<T>(outputs_, std::move(bufs));
  }
  template <typename T>
  void setOutputs(std::vector<T*> ptrs, size_t elements) {
    set<T>(outputs_, ptrs.data(), ptrs.size(), elements);
  }
  template <typename T>
  void setOutputs(T** ptrs, size_t len, size_t elements) {
    set<T>(outputs_, ptrs, len, elements);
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

  // These throw EnforceNotMet, naming the collective and the rank, if what they need is missing.

  Context& context() const {
    if (!context_) {
      reject("the context is null, or the options have been moved from");
    }
    return *context_;
  }
  bool isRoot() const;
  /// The elements in each of a side's buffers.
  size_t elements(const Buffers& side) const;
  /// `rule` says why the side must have that many elements.
  void requireElements(const Buffers& side, size_t expected, const char* rule) const;
  /// Gloo's all-to-alls accept no other.
  void setPositiveTimeout(std::chrono::milliseconds timeout);
  [[noreturn]] void reject(const std::string& problem) const;

  /// The call from the first input to the first output.
  Call callOf(size_t count) const;

  Call call_;  ///< Without its buffers and counts.
  Buffers inputs_;
  Buffers outputs_;
  /// Reduction::applyTo for the captured type; null until a buffer is set.
  void (*applyReduction_)(const Reduction&, Call&) = nullptr;

 private:
  std::shared_ptr<Context> context_;
};

/// Options of a collective that reduces.
class GLOO_API ReducingOptions : public Options {
 public:
  /// Output, two inputs and a count. It must be commutative and associative.
  using Func = ReduceFunction;

  using Options::setInput;
  using Options::setOutput;

  void setReduceFunction(Func fn) { reduction_ = std::move(fn); }
  /// Picks the right overload of `&gloo::sum<T>`, with no cast.
  template <typename = void>
  void setReduceFunction(Reduction::Pointer fn) {
    reduction_ = fn;
  }
  void setMaxSegmentSize(size_t bytes) { call_.segmentBytes = bytes; }

 protected:
  using Options::Options;

  /// The call from the first input, or else the first output, to the first output.
  Call reducingCall() const;

 private:
  Reduction reduction_{Op::Custom};
};

/// Options of a collective with a count for each rank. Both sides have elements of one size.
class GLOO_API UnevenOptions : public Options {
 public:
  template <typename T>
  void setInput(T* ptr, size_t elements) {
    requireElementSize(outputs_, sizeof(T));
    Options::setInput(ptr, elements);
  }
  template <typename T>
  void setInput(Unbound buf) {
    requireElementSize(outputs_, sizeof(T));
    Options::setInput<T>(std::move(buf));
  }

  template <typename T>
  void setOutput(T* ptr, std::vector<size_t> elementsPerRank) {
    requireElementSize(inputs_, sizeof(T));
    Options::setOutput(ptr, total(elementsPerRank));
    outputCounts_ = std::move(elementsPerRank);
  }
  template <typename T>
  void setOutput(Unbound buf, std::vector<size_t> elementsPerRank) {
    requireElementSize(inputs_, sizeof(T));
    requireOneForEachRank(elementsPerRank);
    Options::setOutput<T>(std::move(buf));
    outputCounts_ = std::move(elementsPerRank);
  }

 protected:
  using Options::Options;

  void requireOneForEachRank(const std::vector<size_t>& counts) const;
  size_t total(const std::vector<size_t>& counts) const;
  /// Throws unless the side has been set, and has room for its counts.
  void requireRoom(const Buffers& side, const std::vector<size_t>& counts) const;

  std::vector<size_t> outputCounts_;

 private:
  void requireElementSize(const Buffers& otherSide, size_t elementSize) const;
};

}  // namespace detail
GLOO_NAMESPACE_END
