#pragma once

#include <span>
#include <string>

#include "engine/group/group.h"
#include "engine/net/control_exchange.h"
#include "gloo/status.h"

// What a rank tells about itself.
namespace regloo::report {

enum MessageKind : uint64_t { kAsk = kAbsent + 1, kPart, kEnd };

gloo::Stats statsOf(Group& group);
/// `all` are the groups of its engine, whose calls it covers too.
gloo::RankStatus of(Group& subject, std::span<Group* const> all);

std::string encode(const gloo::RankStatus& status);
/// Fills in all but the rank and its host. Throws an IoException if the bytes are malformed.
void decode(std::string_view bytes, gloo::RankStatus& status);

}  // namespace regloo::report
