#include "engine/record.h"

#include <cstring>

#include "common/errors.h"
#include "common/settings.h"

namespace regloo {
namespace {

using gloo::MakeString;

class Writer {
 public:
  template <typename T>
  void value(const T& value) {
    bytes += viewOf(value);
  }

  template <typename Length = uint8_t, typename Bytes>
  void text(const Bytes& text) {
    value(static_cast<Length>(text.size()));
    bytes.append(text.begin(), text.end());
  }

  std::string bytes;
};

class Reader {
 public:
  Reader(std::string_view& bytes, int rank) : bytes_(bytes), rank_(rank) {}

  template <typename T>
  void value(T& value) {
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
  }

  template <typename Length = uint8_t, typename Bytes>
  void text(Bytes& text) {
    Length size = 0;
    value(size);
    const std::string_view taken = take(size);
    text.assign(taken.begin(), taken.end());
  }

  void require(bool condition) const {
    if (!condition) {
      throw gloo::IoException(MakeString("The address given for rank ", rank_,
                                         " is not that rank's regloo address. Check that every"
                                         " rank links regloo."));
    }
  }

 private:
  std::string_view take(size_t size) {
    require(size <= bytes_.size());
    const std::string_view taken = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return taken;
  }

  std::string_view& bytes_;
  int rank_;
};

// The fields of fixed size, for a Writer or a Reader.
template <typename Coder, typename AnyRecord>
void codeFixedPart(Coder& coder, AnyRecord& record) {
  coder.value(record.version);
  coder.value(record.rank);
  coder.value(record.size);
  coder.value(record.group);
  coder.value(record.forced);
  coder.value(record.beat);
  coder.value(record.endpoint.id);
  coder.value(record.endpoint.key);
  coder.value(record.endpoint.machine);
  coder.value(record.endpoint.host);
  coder.value(record.endpoint.cores);
  coder.value(record.endpoint.linkBudget);
}

// What versions after the first have added.
template <typename Coder, typename AnyRecord>
void codeLaterPart(Coder& coder, AnyRecord& record) {
  if (record.version >= 2) {
    coder.value(record.endpoint.oneGpu);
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
  Writer out;
  out.value(kMagic);
  codeFixedPart(out, record);
  out.value(static_cast<uint8_t>(endpoint.addresses.size()));
  size_t excess = 0;
  for (const auto& [transport, bytes] : endpoint.addresses) {
    out.text(transport);
    out.text(bytes);
    excess += std::max({transport.size(), bytes.size(), kLongestText}) - kLongestText;
  }
  const size_t needed =
      out.bytes.size() + sizeof(uint8_t) + sizeof(uint16_t) + sizeof endpoint.oneGpu;
  if (excess = std::max(excess, needed - std::min(needed, room)); excess > 0) {
    throwBadArgument(MakeString("The name and address of this device's transport are ", excess,
                                " bytes too long to publish. Shorten them."));
  }
  out.text(endpoint.hostName.substr(0, std::min(room - needed, kLongestText)));
  out.text<uint16_t>(record.complaint.substr(0, kMaxControlBytes));
  codeLaterPart(out, record);
  return out.bytes;
}

Record takeRecord(std::string_view& bytes, int rank) {
  Reader in(bytes, rank);
  uint32_t magic = 0;
  in.value(magic);
  in.require(magic == kMagic);
  Record record;
  codeFixedPart(in, record);
  in.require(record.rank == rank);
  uint8_t addresses = 0;
  for (in.value(addresses); addresses > 0; addresses--) {
    TransportAddress& address = record.endpoint.addresses.emplace_back();
    in.text(address.transport);
    in.text(address.bytes);
  }
  in.text(record.endpoint.hostName);
  in.text<uint16_t>(record.complaint);
  codeLaterPart(in, record);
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
