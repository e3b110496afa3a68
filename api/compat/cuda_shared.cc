#include "gloo/cuda_shared.h"

#include <atomic>

GLOO_NAMESPACE_BEGIN

namespace {

constinit std::mutex ownMutex;
constinit std::atomic<std::mutex*> currentMutex{&ownMutex};

}  // namespace

void CudaShared::setMutex(std::mutex* mutex) {
  currentMutex = mutex != nullptr ? mutex : &ownMutex;
}

std::mutex& CudaShared::getMutex() {
  return *currentMutex;
}

GLOO_NAMESPACE_END
