#include "engine/wire/record.h"

#include <algorithm>

#include "common/bytes.h"
#include "common/errors.h"
#include "common/settings.h"

namespace regloo {
namespace {

using gloo::MakeString;

// Has `code` write or read each field of fixed size.
template <typename AnyRecord, typename Code>
void codeFixedPart(AnyRecord& record, Code code) {
  code(record.version);
  code(record.rank);
  code(record.size);
  code(record.group);
  code(record.forced);
  code(record.beat);
  code(record.endpoint.id);
  code(record.endpoint.key);
  code(record.endpoint.machine);
  code(record.endpoint.host);
  code(record.endpoint.cores);
  code(record.endpoint.linkBudget);
}

// Likewise for what versions after the first have added.
template <typename AnyRecord, typename Code>
void codeLaterPart(AnyRecord& record, Code code) {
  if (record.version >= 2) {
    code(record.endpoint.capabilities);
  }
  if (record.version >= 4) {
    code(record.jobId);
    code(record.commandLine);
    code(record.endpoint.quotaGroup);
  }
}

}  // namespace

const TransportAddress* Endpoint::find(const std::string& transport) const {
  for (const TransportAddress& address : addresses) {
    if (address.transport == transport) {
      return &address;
    }
  }
  return nullptr;
}

std::string Record::name() const {
  return MakeString("rank ", rank, " (", endpoint.hostName, ")");
}

std::string encode(const Record& record, size_t room) {
  constexpr size_t kLongestText = UINT8_MAX;
  const Endpoint& endpoint = record.endpoint;
  std::string out(viewOf(kMagic));
  const auto write = [&](const auto& field) { out += viewOf(field); };
  codeFixedPart(record, write);
  write(static_cast<uint8_t>(endpoint.addresses.size()));
  size_t excess = 0;
  for (const auto& [transport, bytes] : endpoint.addresses) {
    appendText<uint8_t>(out, transport);
    appendText<uint8_t>(out, {bytes.data(), bytes.size()});
    excess += std::max({transport.size(), bytes.size(), kLongestText}) - kLongestText;
  }
  size_t needed = out.size() + sizeof(uint8_t) + sizeof(uint16_t);
  codeLaterPart(record, [&](const auto& field) { needed += sizeof field; });
  if (excess = std::max(excess, needed - std::min(needed, room)); excess > 0) {
    throwBadArgument(MakeString("The name and address of this device's transport are ", excess,
                                " bytes too long to publish. Shorten them."));
  }
  appendText<uint8_t>(out, endpoint.hostName.substr(0, std::min(room - needed, kLongestText)));
  appendText<uint16_t>(out, record.complaint.substr(0, kMaxControlBytes));
  codeLaterPart(record, write);
  return out;
}

PaddedRecord padded(const Record& record) {
  PaddedRecord bytes{};
  std::ranges::copy(encode(record), bytes.begin());
  return bytes;
}

Record takeRecord(std::string_view& bytes, int rank) {
  ByteReader in(bytes);
  const auto read = [&]<typename T>(T& field) { field = in.value<T>(); };
  const auto magic = in.value<uint32_t>();
  Record record;
  codeFixedPart(record, read);
  for (auto addresses = in.value<uint8_t>(); addresses > 0; addresses--) {
    const std::string transport(in.text<uint8_t>());
    const std::string_view address = in.text<uint8_t>();
    record.endpoint.addresses.push_back({transport, {address.begin(), address.end()}});
  }
  record.endpoint.hostName = in.text<uint8_t>();
  record.complaint = in.text<uint16_t>();
  codeLaterPart(record, read);
  if (in.overrun() || magic != kMagic || record.rank != rank) {
    throw gloo::IoException(MakeString("The address given for rank ", rank,
                                       " is not that rank's regloo address. Check that every"
                                       " rank links regloo."));
  }
  bytes = in.rest();
  return record;
}

std::optional<Record> tryDecodeRecord(std::string_view bytes, int rank) {
  try {
    return bytes.empty() ? std::nullopt : std::optional(decodeRecord(bytes, rank));
  } catch (const gloo::IoException&) {
    return std::nullopt;
  }
}

std::string disagreement(const Record& own, const Record& other) {
  const auto on = [&](const char* what, const auto& theirs, const auto& ours) {
    return MakeString("Ranks disagree on ", what, ": ", other.name(), " has ", theirs, " and ",
                      own.name(), " has ", ours, ". Start all ranks alike.");
  };
  if (other.version != own.version) {
    return on("the protocol version of their regloo releases", other.version, own.version);
  }
  if (other.size != own.size) {
    return on("the number of ranks", other.size, own.size);
  }
  if (other.forced != own.forced) {
    return on(kAlgorithmSetting.name, toString(other.forced), toString(own.forced));
  }
  return {};
}

}  // namespace regloo
