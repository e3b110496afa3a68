#include "doctor/checks.h"
#include "gloo/config.h"
#include "os/shared_library.h"

namespace regloo::doctor {
namespace {

// Values of CUresult.
constexpr int kSuccess = 0;
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;

void askDriver(const SharedLibrary& driver, Area& area) {
  int (*getVersion)(int*) = nullptr;
  int (*start)(unsigned) = nullptr;
  int (*countDevices)(int*) = nullptr;
  int (*nameError)(int, const char**) = nullptr;
  driver.find("cuDriverGetVersion", getVersion);
  driver.find("cuInit", start);
  driver.find("cuDeviceGetCount", countDevices);
  driver.find("cuGetErrorName", nameError);

  int result = start(0);
  if (result == kStubLibrary) {
    return area.add("driver", Status::Note, driver.path() + " is the toolkit's stub",
                    "To use a GPU, take its folder off LD_LIBRARY_PATH");
  }
  int version = 0;
  getVersion(&version);
  area.add("driver", Status::Ok, MakeString("for CUDA ", version / 1000, ".", version % 1000 / 10));

  int count = 0;
  result = result == kSuccess ? countDevices(&count) : result;
  if (result == kSuccess || result == kNoDevice) {
    return area.add("devices", count > 0 ? Status::Ok : Status::Note, MakeString(count));
  }
  const char* name = nullptr;
  nameError(result, &name);
  area.add(
      "devices", Status::Warning,
      MakeString("the driver fails with ", name != nullptr ? name : "error", " (", result, ")"),
      "See what `nvidia-smi` says. The library must match the kernel's module, and a "
      "container needs `--gpus all`");
}

}  // namespace

void checkCuda(const Machine& /*machine*/, Area& area) {
  if (GLOO_USE_CUDA != 0) {
    area.add("this build", Status::Ok, "has CUDA support");
  } else {
    area.add("this build", Status::Note, "has no CUDA support: buffers must be in host memory");
  }
  std::optional<SharedLibrary> driver;
  try {
    driver.emplace("libcuda.so.1", "");
  } catch (const gloo::InvalidOperationException&) {
    return area.add("driver", Status::Note, "absent");
  }
  area.attempt("driver", Status::Warning, "unusable", [&] { askDriver(*driver, area); });
}

}  // namespace regloo::doctor
