#pragma once

#include "kernels/gpu_job.h"

/// Gives the simulated driver the code that stands in for the kernel. It gets host addresses.
extern "C" void simulateKernelWith(void (*kernel)(const regloo::GpuJob& job));
