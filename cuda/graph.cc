#include "cuda/graph.h"

namespace regloo::cuda {

void callOnReplay(const CallerStream& stream, std::function<void()> function) {
  using Function = std::function<void()>;
  const Driver& cuda = driver();
  const Gpu::Scope scope(stream.context());
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  cuda.cuStreamGetCaptureInfo_v2(stream.get(), &status, nullptr, &graph, nullptr, nullptr);

  auto owned = std::make_unique<Function>(std::move(function));
  CUuserObject owner = nullptr;
  cuda.cuUserObjectCreate(
      &owner, owned.get(), [](void* kept) { delete static_cast<Function*>(kept); }, 1,
      CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  Function* const kept = owned.release();
  const CUresult retained = cuda.cuGraphRetainUserObject.attempt(graph, owner, 1, 0);
  cuda.cuUserObjectRelease(owner, 1);
  check(retained, cuda.cuGraphRetainUserObject.name);
  cuda.cuLaunchHostFunc(
      stream.get(), [](void* called) { (*static_cast<Function*>(called))(); }, kept);
}

}  // namespace regloo::cuda
