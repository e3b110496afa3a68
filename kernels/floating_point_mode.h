#pragma once

#include <cfenv>
#include <cstdint>

namespace regloo {

/// While it lives, this thread rounds to nearest even, keeps subnormals and traps nothing, so that
/// all ranks compute the same bits. A thread that is in that mode already pays only for a look.
class DefaultFloatingPointMode {
 public:
  DefaultFloatingPointMode() {
    if (!callers_.isDefault()) [[unlikely]] {
      Registers().write();
    }
  }
  DefaultFloatingPointMode(const DefaultFloatingPointMode&) = delete;
  DefaultFloatingPointMode& operator=(const DefaultFloatingPointMode&) = delete;
  ~DefaultFloatingPointMode() {
    if (!callers_.isDefault()) [[unlikely]] {
      callers_.write();
    }
  }

 private:
#if defined(__x86_64__)
  struct Registers {
    static constexpr uint32_t kExceptionFlags = 0x3f;

    static Registers read() {
      Registers now;
      asm volatile("stmxcsr %0; fnstcw %1" : "=m"(now.mxcsr), "=m"(now.x87));
      return now;
    }
    // An x87 flag that was raised meanwhile would trap once its exception is unmasked.
    void write() const {
      asm volatile("ldmxcsr %0; fnclex; fldcw %1" : : "m"(mxcsr), "m"(x87) : "memory");
    }
    bool isDefault() const {
      return (mxcsr & ~kExceptionFlags) == Registers().mxcsr && x87 == Registers().x87;
    }

    uint32_t mxcsr = 0x1f80;
    uint16_t x87 = 0x37f;  // For a custom function on long double.
  };
#elif defined(__aarch64__)
  struct Registers {
    static Registers read() {
      Registers now;
      asm volatile("mrs %0, fpcr" : "=r"(now.fpcr));
      return now;
    }
    void write() const { asm volatile("msr fpcr, %0" : : "r"(fpcr) : "memory"); }
    bool isDefault() const { return fpcr == 0; }

    uint64_t fpcr = 0;
  };
#else
  // Standard C cannot tell whether subnormals are flushed, so the mode is always set.
  struct Registers {
    static Registers read() {
      Registers now;
      now.saved = std::fegetenv(&now.environment) == 0;
      return now;
    }
    void write() const { std::fesetenv(saved ? &environment : FE_DFL_ENV); }
    bool isDefault() const { return false; }

    std::fenv_t environment{};
    bool saved = false;
  };
#endif

  const Registers callers_ = Registers::read();
};

}  // namespace regloo
