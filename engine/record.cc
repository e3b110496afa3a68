#include "engine/record.h"

#include <cstring>

#include "common/errors.h"
#include "engine/frame.h"
#include "gloo/common/error.h"

namespace regloo {
namespace {

class Writer {
 public:
  template <typename T>
  void value(const T& value) {
    const auto* const first = reinterpret_cast<const char*>(&value);
    bytes.insert(bytes.end(), first, first + sizeof value);
  }

  template <typename Bytes>
  void text(const Bytes& text) {
    value(static_cast<uint8_t>(text.size()));
    bytes.insert(bytes.end(), text.begin(), text.end());
  }

  std::vector<char> bytes;
};

class Reader {
 public:
  Reader(const std::vector<char>& bytes, int rank) : bytes_(bytes), rank_(rank) {}

  template <typename T>
  T value() {
    T value;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  template <typename Bytes>
  Bytes text() {
    const size_t size = value<uint8_t>();
    const char* const first = take(size);
    return Bytes(first, first + size);
  }

  [[noreturn]] void reject() const {
    throw gloo::IoException(gloo::MakeString(
        "The address given for rank ", rank_,
        " is not that rank's regloo address. Check that every rank links regloo, and that nothing"
        " else uses the same store and prefix."));
  }

 private:
  const char* take(size_t size) {
    if (size > bytes_.size() - position_) {
      reject();
    }
    position_ += size;
    return bytes_.data() + position_ - size;
  }

  const std::vector<char>& bytes_;
  int rank_;
  size_t position_ = 0;
};

}  // namespace

const TransportAddress* Endpoint::find(const std::string& transport) const {
  for (const TransportAddress& address : addresses) {
    if (address.transport == transport) {
      return &address;
    }
  }
  return nullptr;
}

std::vector<char> encode(const Record& record) {
  const Endpoint& endpoint = record.endpoint;
  Writer out;
  out.value(kMagic);
  out.value(kProtocolVersion);
  out.value(record.rank);
  out.value(record.size);
  out.value(record.group);
  out.value(record.forced);
  out.value(endpoint.id);
  out.value(endpoint.machine);
  out.value(endpoint.host);
  out.value(endpoint.cores);
  out.value(static_cast<uint8_t>(endpoint.addresses.size()));
  for (const TransportAddress& address : endpoint.addresses) {
    out.text(address.transport);
    out.text(address.bytes);
  }
  if (out.bytes.size() >= kRecordBytes) {
    throwBadArgument(gloo::MakeString("The name and address of this device's transport are ",
                                      out.bytes.size() + 1 - kRecordBytes,
                                      " bytes too long to publish. Shorten them."));
  }
  // The host's name is only for messages, so it gets what room is left.
  out.text(endpoint.hostName.substr(0, kRecordBytes - out.bytes.size() - 1));
  out.bytes.resize(kRecordBytes);
  return out.bytes;
}

Record decodeRecord(const std::vector<char>& bytes, int rank) {
  Reader in(bytes, rank);
  if (in.value<uint32_t>() != kMagic) {
    in.reject();
  }
  if (const auto version = in.value<uint32_t>(); version != kProtocolVersion) {
    throw gloo::IoException(gloo::MakeString("Ranks disagree on the protocol version: rank ", rank,
                                             " has ", version, " and this rank has ",
                                             kProtocolVersion, ". Run one regloo release on all."));
  }
  Record record;
  Endpoint& endpoint = record.endpoint;
  record.rank = in.value<int>();
  record.size = in.value<int>();
  record.group = in.value<uint32_t>();
  record.forced = in.value<gloo::AlgorithmKind>();
  endpoint.id = in.value<uint64_t>();
  endpoint.machine = in.value<uint64_t>();
  endpoint.host = in.value<uint64_t>();
  endpoint.cores = in.value<Cores>();
  endpoint.addresses.resize(in.value<uint8_t>());
  for (TransportAddress& address : endpoint.addresses) {
    address.transport = in.text<std::string>();
    address.bytes = in.text<std::vector<char>>();
  }
  endpoint.hostName = in.text<std::string>();
  if (record.rank != rank) {
    in.reject();
  }
  return record;
}

}  // namespace regloo
