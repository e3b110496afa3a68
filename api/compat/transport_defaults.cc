// What the public base classes of gloo/transport do unless it is overridden.

#include "gloo/rendezvous/context.h"
#include "gloo/transport/device.h"

GLOO_NAMESPACE_BEGIN

// C++14 programs need these definitions.
// NOLINTBEGIN(readability-redundant-declaration)
constexpr size_t transport::Address::kMaxByteSize;
constexpr size_t transport::UnboundBuffer::kUnspecifiedByteCount;
constexpr size_t rendezvous::ContextFactory::kMaxAddressSize;
// NOLINTEND(readability-redundant-declaration)

namespace transport {
namespace {

[[noreturn]] void throwNotOneSided() {
  throw InvalidOperationException(
      "This transport has no one-sided put, get or remote keys. Use send and recv.");
}

}  // namespace

Address::~Address() = default;
Buffer::~Buffer() = default;
Context::~Context() = default;
Device::~Device() = default;
Pair::~Pair() = default;
RemoteKey::~RemoteKey() = default;
UnboundBuffer::~UnboundBuffer() = default;

std::unique_ptr<RemoteKey> Context::deserializeRemoteKey(const std::string& /*serialized*/) {
  throwNotOneSided();
}

std::unique_ptr<RemoteKey> UnboundBuffer::getRemoteKey() const {
  throwNotOneSided();
}

void UnboundBuffer::put(const RemoteKey& /*key*/, uint64_t /*slot*/, size_t /*offset*/,
                        size_t /*roffset*/, size_t /*nbytes*/) {
  throwNotOneSided();
}

void UnboundBuffer::get(const RemoteKey& /*key*/, uint64_t /*slot*/, size_t /*offset*/,
                        size_t /*roffset*/, size_t /*nbytes*/) {
  throwNotOneSided();
}

void Pair::put(UnboundBuffer* buf, const RemoteKey& key, uint64_t slot, size_t offset,
               size_t roffset, size_t nbytes) {
  buf->put(key, slot, offset, roffset, nbytes);
}

void Pair::get(UnboundBuffer* buf, const RemoteKey& key, uint64_t slot, size_t offset,
               size_t roffset, size_t nbytes) {
  buf->get(key, slot, offset, roffset, nbytes);
}

}  // namespace transport
GLOO_NAMESPACE_END
