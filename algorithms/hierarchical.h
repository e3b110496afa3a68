#pragma once

#include "algorithms/layout.h"
#include "algorithms/pass.h"

// Collectives composed of one within each host and one across hosts.

namespace regloo {

void hierarchicalAllreduce(const Pass& pass, Range range, Place source, Place result);
void hierarchicalReduce(const Pass& pass, Range range, Place source, Place sum);
void hierarchicalBroadcast(const Pass& pass, Range range, Place source, Place result);

// What the last two do with large data.
void relayReduce(const Pass& pass, int rails, Range range);
void relayBroadcast(const Pass& pass, int rails, Range range);

void hierarchicalReduceScatter(const Pass& pass);
void hierarchicalAllgather(const Pass& pass);
void hierarchicalGather(const Pass& pass);
void hierarchicalScatter(const Pass& pass);

}  // namespace regloo
