#pragma once

// The version of Gloo whose interface this library offers.
#define GLOO_VERSION_MAJOR 0
#define GLOO_VERSION_MINOR 5
#define GLOO_VERSION_PATCH 0
#define GLOO_VERSION (GLOO_VERSION_MAJOR * 10000 + GLOO_VERSION_MINOR * 100 + GLOO_VERSION_PATCH)

#define GLOO_USE_AVX 0
#define GLOO_USE_LIBUV 0
#define GLOO_USE_NCCL 0
#define GLOO_USE_RCCL 0
#define GLOO_USE_ROCM 0
#define GLOO_USE_TORCH_DTYPES 0

// gloo/mpi/context.h is all inline, so it works wherever the program itself finds an MPI.
#ifndef GLOO_USE_MPI
#if __has_include(<mpi.h>)
#define GLOO_USE_MPI 1
#else
#define GLOO_USE_MPI 0
#endif
#endif

#define GLOO_HAVE_TRANSPORT_IBVERBS GLOO_USE_IBVERBS
#define GLOO_HAVE_TRANSPORT_TCP 1
#define GLOO_HAVE_TRANSPORT_TCP_TLS 1
#define GLOO_HAVE_TRANSPORT_UV 1  // uv::CreateDevice gives the TCP device.

// What the library was built with. Its CMake targets define these, and installing fills them in.
#ifndef GLOO_PLAIN_NAMESPACE
#define GLOO_PLAIN_NAMESPACE 0
#endif
#ifndef GLOO_USE_CUDA
#define GLOO_USE_CUDA 0
#endif
#ifndef GLOO_USE_IBVERBS
#define GLOO_USE_IBVERBS 0
#endif
#ifndef GLOO_USE_REDIS
#define GLOO_USE_REDIS 0
#endif
