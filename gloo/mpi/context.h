#pragma once

// All of this is inline, so that the library depends on no MPI and a program may use any.

#include "gloo/config.h"

#if !GLOO_USE_MPI
#error "gloo/mpi/context.h needs <mpi.h>: compile with mpicxx, or link MPI::MPI_CXX in CMake."
#endif

#include <mpi.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "gloo/common/error.h"
#include "gloo/common/logging.h"
#include "gloo/context.h"
#include "gloo/transport/device.h"

GLOO_NAMESPACE_BEGIN
namespace mpi {
namespace detail {

inline void check(int status, const char* call) {
  if (status != MPI_SUCCESS) {
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(status, text, &length);
    throw IoException(MakeString(call, " failed: ", std::string(text, length)));
  }
}

inline bool initialized() {
  int flag = 0;
  return MPI_Initialized(&flag) == MPI_SUCCESS && flag != 0;
}

inline bool finalized() {
  int flag = 0;
  return MPI_Finalized(&flag) == MPI_SUCCESS && flag != 0;
}

// MPI would end the process at any of these mistakes.
inline int ask(int (*question)(MPI_Comm, int*), MPI_Comm comm) {
  const bool running = initialized() && !finalized();
  GLOO_ENFORCE(running,
               "MPI is not running. Make an mpi::Context between MPI_Init and MPI_Finalize, or "
               "with createManaged().");
  GLOO_ENFORCE(comm != MPI_COMM_NULL, "An mpi::Context needs a communicator with this rank in it.");
  int joinsTwoGroups = 0;
  check(MPI_Comm_test_inter(comm, &joinsTwoGroups), "MPI_Comm_test_inter");
  GLOO_ENFORCE(joinsTwoGroups == 0,
               "An mpi::Context cannot use an intercommunicator. Call MPI_Intercomm_merge first.");
  int answer = 0;
  check(question(comm, &answer), "Asking MPI for the rank and size");
  return answer;
}

}  // namespace detail

/// Keeps MPI running while it lives. If the program has started MPI itself, it must end it too.
class GLOO_API MPIScope {
 public:
  MPIScope() : owner_(!detail::initialized()) {
    GLOO_ENFORCE(!detail::finalized(),
                 "MPI has been finalized and cannot start again. Keep one managed context alive "
                 "for as long as you make others.");
    if (owner_) {
      int provided = 0;  // The library has a thread, which never calls MPI.
      detail::check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided),
                    "MPI_Init_thread");
    }
  }
  MPIScope(const MPIScope&) = delete;
  MPIScope& operator=(const MPIScope&) = delete;
  ~MPIScope() {
    if (owner_ && !detail::finalized()) {
      MPI_Finalize();
    }
  }

 private:
  bool owner_;
};

/// A context whose ranks are those of an MPI communicator. Only addresses travel over MPI.
class GLOO_API Context : public ::gloo::Context {
 public:
  /// A context of MPI_COMM_WORLD. The first starts MPI, and the last to be destroyed ends it.
  static std::shared_ptr<Context> createManaged() {
    std::shared_ptr<MPIScope> scope = sharedScope();
    auto context = std::make_shared<Context>(MPI_COMM_WORLD);
    context->scope_ = std::move(scope);
    return context;
  }

  /// Collective: it duplicates `comm`.
  explicit Context(const MPI_Comm& comm)
      : ::gloo::Context(detail::ask(MPI_Comm_rank, comm), detail::ask(MPI_Comm_size, comm)) {
    detail::check(MPI_Comm_dup(comm, &comm_), "MPI_Comm_dup");
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() override {
    if (!detail::finalized()) {
      MPI_Comm_free(&comm_);
    }
  }

  /// Collective. As any MPI call does, it waits for the other ranks with no time limit.
  void connectFullMesh(std::shared_ptr<transport::Device>& dev) {
    GLOO_ENFORCE(dev != nullptr, "Make a device with transport::tcp::CreateDevice.");
    GLOO_ENFORCE(!detail::finalized(), "Connect an mpi::Context before MPI_Finalize.");
    std::shared_ptr<transport::Context> pairs = dev->createContext(rank, size);
    pairs->setTimeout(getTimeout());
    swapAddresses(*pairs);
    device_ = dev;
    transportContext_ = std::move(pairs);
    barrier();  // An unreachable rank shows here, and not in the program's first call.
  }

 private:
  static std::shared_ptr<MPIScope> sharedScope() {
    static std::mutex mutex;
    static std::weak_ptr<MPIScope> shared;
    const std::lock_guard<std::mutex> lock(mutex);
    std::shared_ptr<MPIScope> scope = shared.lock();
    if (!scope) {
      shared = scope = std::make_shared<MPIScope>();
    }
    return scope;
  }

  void swapAddresses(transport::Context& pairs) {
    constexpr int kSlot = transport::Address::kMaxByteSize;
    std::vector<char> ours(static_cast<size_t>(size) * kSlot);
    std::vector<char> theirs(ours.size());
    size_t length = 0;
    for (int peer = 0; peer < size; peer++) {
      if (peer != rank) {
        const std::vector<char> bytes = pairs.createPair(peer)->address().bytes();
        length = bytes.size();
        GLOO_ENFORCE_LE(length, size_t{kSlot}, "The device has too long an address.");
        std::copy(bytes.begin(), bytes.end(), &ours[static_cast<size_t>(peer) * kSlot]);
      }
    }
    detail::check(MPI_Alltoall(ours.data(), kSlot, MPI_BYTE, theirs.data(), kSlot, MPI_BYTE, comm_),
                  "MPI_Alltoall");
    for (int peer = 0; peer < size; peer++) {
      if (peer != rank) {
        const char* const bytes = &theirs[static_cast<size_t>(peer) * kSlot];
        pairs.getPair(peer)->connect(std::vector<char>(bytes, bytes + length));
      }
    }
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  std::shared_ptr<MPIScope> scope_;
};

}  // namespace mpi
GLOO_NAMESPACE_END
