#pragma once

#include <cstdint>
#include <string>

namespace regloo {

/// A library that is loaded on first use, so that programs start on machines that lack it. It is
/// never unloaded, as it may have started threads.
class SharedLibrary {
 public:
  /// Throws InvalidOperationException, ending with `remedy`, if it cannot be loaded.
  SharedLibrary(const char* name, const char* remedy);
  /// Whether the process has it already.
  static bool isLoaded(const char* name);
  /// Grows whenever the process loads a library. It is far quicker than `isLoaded`.
  static uint64_t loadCount();

  /// Null if the library is too old to have it.
  template <typename Function>
  void findOptional(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(address(symbol));
  }

  template <typename Function>
  void find(const char* symbol, Function*& function) const {
    findOptional(symbol, function);
    if (function == nullptr) {
      reportMissing(symbol);
    }
  }

  /// The file that the dynamic linker chose.
  std::string path() const;

 private:
  void* address(const char* symbol) const;
  [[noreturn]] void reportMissing(const char* symbol) const;

  void* handle_;
};

}  // namespace regloo
