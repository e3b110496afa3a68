// Stands in for the CUDA driver. CUDA_INIT_RESULT says how it starts.

#include <cstdlib>

extern "C" {

int cuInit(unsigned /*flags*/) {
  return static_cast<int>(std::strtol(std::getenv("CUDA_INIT_RESULT"), nullptr, 10));
}

int cuDriverGetVersion(int* version) {
  *version = 12040;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = 8;
  return 0;
}

int cuGetErrorName(int /*error*/, const char** name) {
  *name = "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH";
  return 0;
}
}
