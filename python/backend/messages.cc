#include "python/backend/messages.h"

#include <ATen/ops/empty.h>

namespace regloo::pytorch::messages {
namespace {

Flat& holdMessage(Job& job, const at::Tensor& tensor, Access::Mode mode) {
  const Element element(tensor.scalar_type(), /*reduced=*/false);
  return job.hold({tensor, element, job.device()}, mode);
}

void receiveNow(Job& job, Flat& flat) {
  flat.load(Flat::Contents::Needed);
  job.addMessage(flat.writable(), flat.bytes(), job.stream(),
                 Element(flat.tensors().front().scalar_type(), /*reduced=*/false).type);
  if (flat.isCopy()) {
    job.then([&flat] { flat.writeBack(); });
  }
}

// Ranks that each send a tensor and then receive into it would otherwise all wait for their sends.
void receiveForLater(Job& job, Flat& flat) {
  const at::Tensor buffer =
      at::empty({static_cast<int64_t>(flat.bytes())}, at::dtype(at::kByte).device(job.device()));
  job.then([&job, &flat, buffer] {
    flat.overwrite(buffer.narrow(0, 0, static_cast<int64_t>(job.firstCall().receivedBytes())));
  });
  job.addMessage(buffer.mutable_data_ptr(), flat.bytes(), job.stream());
}

}  // namespace

void send(Job& job, const at::Tensor& tensor, int toRank, int tag) {
  job.setRoute(toRank, tag);
  const gloo::DataType type = Element(tensor.scalar_type(), /*reduced=*/false).type;
  job.onStart([&job, &flat = holdMessage(job, tensor, Access::Read), type] {
    flat.load(Flat::Contents::Needed);
    job.addMessage(flat.readable(), flat.bytes(), job.stream(), type);
  });
}

void receive(Job& job, const at::Tensor& tensor, int fromRank, int tag) {
  job.setRoute(fromRank, tag);
  job.onStart([&job, &flat = holdMessage(job, tensor, Access::Write)] {
    if (job.isMemoryInUse()) {
      receiveForLater(job, flat);
    } else {
      receiveNow(job, flat);
    }
  });
}

}  // namespace regloo::pytorch::messages
