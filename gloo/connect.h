#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "gloo/context.h"
#include "gloo/rendezvous/store.h"
#include "gloo/short_names.h"

GLOO_NAMESPACE_BEGIN

/// What is left unset comes from the environment.
struct ConnectOptions {
  int rank = -1;          ///< Or the launcher's, or RANK.
  int size = -1;          ///< Or the launcher's, or WORLD_SIZE.
  std::string store;      ///< A URL; or REGLOO_STORE, or the launcher's meeting point.
  std::string transport;  ///< "auto", or one such as "tcp" or "ibverbs"; or REGLOO_TRANSPORT.
  std::chrono::milliseconds timeout = defaultTimeout();  ///< Also of the context.
  std::string runId{};  ///< Keeps jobs that share a store apart; or REGLOO_RUN_ID.
};

/// Joins the ranks that were started together by `regloo run`, torchrun, mpirun or srun.
/// Collective.
GLOO_API std::shared_ptr<Context> connect(const ConnectOptions& options = ConnectOptions());

/// The same, through a store that the program has already; `options.store` is ignored. Other ranks
/// may call `connectFullMesh` with that store instead.
GLOO_API std::shared_ptr<Context> connectWithStore(
    const std::shared_ptr<rendezvous::Store>& store,
    const ConnectOptions& options = ConnectOptions());

/// Waits until a running job takes this process in with `Context::grow`. It needs the job's store
/// and run id, and ignores `rank` and `size`. With REGLOO_JOIN=1, so does a first `connect`.
GLOO_API std::shared_ptr<Context> join(const ConnectOptions& options = ConnectOptions());

/// The same for a job from `connectWithStore`, whose rank 0 must still have its store.
GLOO_API std::shared_ptr<Context> joinWithStore(const std::shared_ptr<rendezvous::Store>& store,
                                                const ConnectOptions& options = ConnectOptions());

GLOO_NAMESPACE_END
