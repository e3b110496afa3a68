#pragma once

#include <span>

#include "common/deadline.h"
#include "engine/wire/record.h"

// Two jobs that meet in one store with no run id look like one job in which each rank is claimed
// twice. So ranks that have not met before wait a while for a second claim.
namespace regloo {

/// Fills in the fields of a record that these functions go by.
Record withJobIdentity(Record own);

/// How long to wait, once all ranks have arrived.
Clock::duration waitForSecondClaims(std::span<const Record> table);

/// Spares these processes the wait when they next meet.
void rememberJob(std::span<const Record> table);

}  // namespace regloo
