// Stands in for the CUDA driver. CUDA_INIT_RESULT says how it starts.

#include <cstdlib>

extern "C" {

int cuInit(unsigned /*flags*/) {
  return std::atoi(std::getenv("CUDA_INIT_RESULT"));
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
