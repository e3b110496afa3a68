#include "rendezvous/store/redis_connection.h"

#include <array>
#include <new>
#include <vector>

namespace regloo {

#if GLOO_USE_REDIS

namespace {

std::string encode(std::initializer_list<std::string_view> words) {
  std::vector<const char*> starts;
  std::vector<size_t> sizes;
  for (const std::string_view word : words) {
    starts.push_back(word.empty() ? "" : word.data());
    sizes.push_back(word.size());
  }
  char* text = nullptr;
  const auto size = redisFormatCommandArgv(&text, words.size(), starts.data(), sizes.data());
  if (size < 0) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<char, void (*)(char*)> owner(text, redisFreeCommand);
  return {text, static_cast<size_t>(size)};
}

RedisConnection::Reply convert(const redisReply& reply) {
  using Kind = RedisConnection::Reply::Kind;
  switch (reply.type) {
    case REDIS_REPLY_NIL: return {Kind::Nil};
    case REDIS_REPLY_INTEGER: return {Kind::Integer, "", reply.integer};
    case REDIS_REPLY_STRING:
    case REDIS_REPLY_STATUS: return {Kind::Text, {reply.str, reply.len}};
    case REDIS_REPLY_ERROR: return {Kind::Error, {reply.str, reply.len}};
    default: return {Kind::Error, "a reply of an unexpected type"};
  }
}

}  // namespace

void RedisConnection::checkAvailable() {}

RedisConnection::RedisConnection(ServerName& server)
    : server_(server), connection_(server), context_(redisConnectFd(connection_.descriptor())) {
  if (!context_) {
    throw std::bad_alloc();
  }
}

void RedisConnection::Releaser::operator()(redisContext* context) const {
  redisFreeKeepFd(context);
}

bool RedisConnection::isUsable() const {
  return context_->err == 0 && !connection_.isSpoilt();
}

RedisConnection::Reply RedisConnection::call(std::initializer_list<std::string_view> words,
                                             Deadline deadline) {
  connection_.setDeadline(deadline);
  connection_.send(encode(words));
  void* reply = nullptr;
  std::array<char, 16384> block;
  while (reply == nullptr) {
    const size_t size = connection_.receiveSome(block);
    if (redisReaderFeed(context_->reader, block.data(), size) != REDIS_OK ||
        redisGetReplyFromReader(context_.get(), &reply) != REDIS_OK) {
      throw gloo::IoException(gloo::MakeString("What answers for ", server_.description(),
                                               " is not Redis (", context_->reader->errstr,
                                               "). Check the port."));
    }
  }
  const std::unique_ptr<void, void (*)(void*)> owner(reply, freeReplyObject);
  return convert(*static_cast<redisReply*>(reply));
}

#else

void RedisConnection::checkAvailable() {
  throw gloo::InvalidOperationException(
      "Redis is not in this build of regloo. Install hiredis (libhiredis-dev on Debian) and build "
      "again, or use a tcp:// or file:// store.");
}

// No store gets as far as these.
RedisConnection::RedisConnection(ServerName& server) : server_(server), connection_(server) {}

void RedisConnection::Releaser::operator()(redisContext* /*context*/) const {}

bool RedisConnection::isUsable() const {
  return false;
}

RedisConnection::Reply RedisConnection::call(std::initializer_list<std::string_view> /*words*/,
                                             Deadline /*deadline*/) {
  return {Reply::Kind::Error, server_.description() + " needs hiredis"};
}

#endif

}  // namespace regloo
