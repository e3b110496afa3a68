#pragma once

#include "python/backend/job.h"

/// Each of these checks its arguments, and adds one message to a job.
namespace regloo::pytorch::messages {

void send(Job& job, const at::Tensor& tensor, int toRank, int tag);
/// A shorter message leaves the rest of the tensor as it was.
void receive(Job& job, const at::Tensor& tensor, int fromRank, int tag);

}  // namespace regloo::pytorch::messages
