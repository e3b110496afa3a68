#include "rendezvous/store/tcp/service.h"

#include <sys/socket.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>
#include <thread>

#include "common/deadline.h"
#include "os/logging.h"
#include "os/net/socket.h"
#include "os/thread.h"
#include "rendezvous/store/tcp/protocol.h"
#include "rendezvous/store/tcp/standard_numbers.h"
#include "rendezvous/store/tcp/table.h"

namespace regloo::tcp_store {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using gloo::rendezvous::TcpStoreLimits;
using Error = boost::system::error_code;

// How long a client may keep the server waiting: at all, and while others queue for its place.
constexpr auto kStallLimit = 5s;
constexpr auto kCrowdedStallLimit = 250ms;
constexpr auto kAdmissionRetry = 10ms;
constexpr size_t kBlockBytes = size_t{64} << 10;

/// A socket that Asio watches but does not own, since a Descriptor is kept from forked children.
class Watched {
 public:
  Watched(asio::io_context& io, Descriptor socket)
      : socket_(std::move(socket)), watch_(io, socket_.get()) {}
  ~Watched() { close(); }

  int get() const { return socket_.get(); }
  bool isOpen() const { return get() >= 0; }

  template <typename Handler>
  void whenReady(bool toWrite, Handler handler) {
    watch_.async_wait(toWrite ? watch_.wait_write : watch_.wait_read, std::move(handler));
  }

  void close() {
    watch_.release();
    socket_ = Descriptor();
  }

 private:
  Descriptor socket_;
  asio::posix::stream_descriptor watch_;
};

}  // namespace

/// Admits clients, a bounded number at a time, and holds what their sessions share.
class Service::Loop {
 public:
  Loop(std::vector<Descriptor> listeners, const TcpStoreLimits& limits,
       std::optional<std::string> secret);
  ~Loop();

  /// Some places are kept free of waiters, or the writer that they wait for could not get in.
  bool hasRoomToWait() const;
  void announce(std::string_view key);
  void remove(const Session& session);

  const TcpStoreLimits limits;
  const std::optional<std::string> secret;
  Table table;
  asio::io_context io{1};

 private:
  void run();
  void listen(Watched& listener);
  void admit(Watched& listener);
  bool makeRoom();
  void resume();

  std::list<Watched> listeners_;
  std::vector<Watched*> paused_;
  asio::steady_timer retry_{io};
  std::list<std::shared_ptr<Session>> sessions_;
  std::thread thread_;
};

/// One connection, from its hello to the reply to its one request.
class Service::Session : public std::enable_shared_from_this<Session> {
 public:
  Session(Loop& loop, Descriptor socket) : loop_(loop), socket_(loop.io, std::move(socket)) {}

  void start() {
    enter(Stage::Hello);
    advance();
  }

  bool isWaiting() const { return stage_ == Stage::Waiting; }
  bool waitsFor(std::string_view key) const { return isWaiting() && key_ == key; }

  /// From when it may be dropped for one that queues. A true client's hello comes with it.
  Deadline expendableFrom() const {
    return isWaiting() ? kNever : stage_ == Stage::Hello ? since_ : since_ + kCrowdedStallLimit;
  }

  void endWait() {
    replyWithKey();
    advance();
  }

  void close() {
    const auto self = shared_from_this();
    if (socket_.isOpen()) {
      socket_.close();
      timer_.cancel();
      loop_.remove(*this);
    }
  }

 private:
  enum class Stage {
    Hello,
    Proof,
    Request,
    Waiting,
    Replying,
    Refusing,  // Discards input until the client closes: closing first could reset the refusal.
  };

  void enter(Stage stage, Clock::duration limit = kStallLimit) {
    stage_ = stage;
    since_ = Clock::now();
    timer_.expires_after(limit);
    timer_.async_wait([self = shared_from_this()](Error /*cancelled*/) {
      // A timer that has fired cannot be cancelled, so only the time tells.
      if (self->socket_.isOpen() && self->timer_.expiry() <= Clock::now()) {
        self->isWaiting() ? self->endWait() : self->close();
      }
    });
  }

  /// Does all that the socket allows now, and arranges to go on when it allows more.
  void advance() {
    while (socket_.isOpen()) {
      const bool writing = sent_ < output_.size();
      if (!writing && stage_ == Stage::Replying) {
        return close();
      }
      const ssize_t moved = writing ? send() : receive();
      if (moved < 0 && wouldBlock()) {
        return sleep(writing);
      }
      if (moved <= 0 || isWaiting()) {  // A waiter has nothing more to say.
        return close();
      }
      if (stage_ == Stage::Request || stage_ == Stage::Replying) {
        enter(stage_);
      }
      if (!writing && stage_ == Stage::Refusing) {
        input_.clear();
        return sleep(false);  // Lets others have a turn, however much more comes.
      }
      if (!writing) {
        interpret();
      }
      if (isWaiting()) {
        return sleep(false);
      }
    }
  }

  void sleep(bool toWrite) {
    socket_.whenReady(toWrite, [self = shared_from_this()](Error /*closed*/) { self->advance(); });
  }

  ssize_t send() {
    const ssize_t size =
        ::send(socket_.get(), output_.data() + sent_, output_.size() - sent_, MSG_NOSIGNAL);
    sent_ += std::max<ssize_t>(size, 0);
    return size;
  }

  /// Reads no further than the present message, and takes memory only for bytes that came.
  ssize_t receive() {
    std::array<char, kBlockBytes> block;
    const size_t wanted = stage_ == Stage::Refusing ? block.size() : needed_ - input_.size();
    const ssize_t size = ::recv(socket_.get(), block.data(), std::min(wanted, block.size()), 0);
    input_.append(block.data(), std::max<ssize_t>(size, 0));
    return size;
  }

  void interpret() {
    if (stage_ == Stage::Hello) {
      handle(decodeHello(input_));
    } else if (stage_ == Stage::Proof) {
      handle(decodeProof(input_));
    } else {
      handle(decodeRequest(input_, loop_.limits.maxValueBytes));
    }
  }

  template <typename Message>
  void handle(const Decoded<Message>& decoded) {
    switch (decoded.verdict) {
      case Verdict::Incomplete: needed_ = decoded.size; return;
      case Verdict::Malformed: return close();
      case Verdict::OtherVersion:
        output_ += encode(Hello());
        enter(Stage::Refusing);
        break;
      case Verdict::TooLarge:
        reply({Status::TooLarge, std::to_string(loop_.limits.maxValueBytes)}, Stage::Refusing);
        break;
      case Verdict::Complete: answer(decoded.message); break;
    }
    input_.clear();
    needed_ = 1;
  }

  void answer(const Hello& hello) {
    const bool hasSecret = loop_.secret.has_value();
    clientNonce_ = hello.nonce;
    serverNonce_ = hasSecret ? randomNonce() : Nonce();
    output_ += encode(Hello{kVersion, hasSecret, serverNonce_});
    enter(hello.hasSecret != hasSecret ? Stage::Refusing
          : hasSecret                  ? Stage::Proof
                                       : Stage::Request);
  }

  void answer(const Proof& proof) {
    const auto proofBy = [&](Side side) {
      return proofOf(side, loop_.secret.value_or(""), clientNonce_, serverNonce_);
    };
    if (sameProof(proof, proofBy(Side::Client))) {
      reply({Status::Done, viewOf(proofBy(Side::Server))}, Stage::Request);
    } else {
      reply({Status::WrongSecret});
    }
  }

  void answer(const Request& request) {
    const bool isSet = loop_.table.find(request.key) != nullptr;
    if (request.verb == Verb::Get || request.verb == Verb::Await) {
      key_ = request.key;
      wantsValue_ = request.verb == Verb::Get;
      if (!isSet && request.patienceMs > 0 && loop_.hasRoomToWait()) {
        enter(Stage::Waiting, std::chrono::milliseconds(request.patienceMs));
      } else {
        replyWithKey();
      }
    } else if (request.verb == Verb::RemoveIf) {
      loop_.table.removeIf(request.key, request.value);
      reply({Status::Done});
    } else if (request.verb == Verb::Create && isSet) {
      reply({Status::AlreadySet});
    } else if (loop_.table.put(request.key, request.value)) {
      loop_.announce(request.key);
      reply({Status::Done});
    } else {
      reply({Status::Full, std::to_string(loop_.limits.maxTotalBytes)});
    }
  }

  void replyWithKey() {
    const std::string* const value = loop_.table.find(key_);
    if (value == nullptr) {
      reply({Status::Unset});
    } else {
      reply({Status::Done, wantsValue_ ? *value : std::string_view()});
    }
  }

  void reply(const Reply& reply, Stage next = Stage::Replying) {
    output_ += encode(reply);
    enter(next);
  }

  Loop& loop_;
  Watched socket_;
  asio::steady_timer timer_{loop_.io};
  Stage stage_ = Stage::Hello;
  Clock::time_point since_;
  std::string input_;
  size_t needed_ = 1;
  std::string output_;
  size_t sent_ = 0;
  Nonce clientNonce_{};
  Nonce serverNonce_{};
  std::string key_;
  bool wantsValue_ = false;
};

Service::Loop::Loop(std::vector<Descriptor> listeners, const TcpStoreLimits& limits,
                    std::optional<std::string> secret)
    : limits(limits), secret(std::move(secret)), table(limits.maxTotalBytes) {
  for (Descriptor& socket : listeners) {
    listen(listeners_.emplace_back(io, std::move(socket)));
  }
  thread_ = startThread("regloo-store", [this] { run(); });
}

// The sessions go with `io`, whose pending handlers hold them.
Service::Loop::~Loop() {
  io.stop();
  thread_.join();
}

void Service::Loop::run() {
  while (!io.stopped()) {
    try {
      io.run();
    } catch (const std::exception& error) {
      logError("The TCP store gave up on a request", error.what());
    }
  }
}

void Service::Loop::listen(Watched& listener) {
  listener.whenReady(false, [this, &listener](Error /*closed*/) { admit(listener); });
}

void Service::Loop::admit(Watched& listener) {
  const bool hasRoom = makeRoom();
  const int fd = hasRoom ? acceptSocket(listener.get()) : -1;
  if (fd >= 0 || (hasRoom && wouldBlock())) {
    listen(listener);
  } else {
    // Out of places or of descriptors. The client stays in the kernel's queue meanwhile.
    paused_.push_back(&listener);
    retry_.expires_after(kAdmissionRetry);
    retry_.async_wait([this](Error cancelled) {
      if (!cancelled) {
        resume();
      }
    });
  }
  if (fd >= 0) {
    const auto session = std::make_shared<Session>(*this, Descriptor(fd, "accept"));
    sessions_.push_back(session);
    session->start();
  }
}

bool Service::Loop::makeRoom() {
  if (sessions_.size() >= limits.maxClients) {
    const auto& slowest = *std::ranges::min_element(sessions_, {}, &Session::expendableFrom);
    if (slowest->expendableFrom() <= Clock::now()) {
      slowest->close();
    }
  }
  return sessions_.size() < limits.maxClients;
}

void Service::Loop::resume() {
  for (Watched* const listener : std::exchange(paused_, {})) {
    listen(*listener);
  }
}

bool Service::Loop::hasRoomToWait() const {
  const size_t waiters = std::ranges::count_if(sessions_, &Session::isWaiting);
  return waiters < limits.maxClients / 3 * 2;
}

void Service::Loop::announce(std::string_view key) {
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    if (const auto session = *next++; session->waitsFor(key)) {
      session->endWait();
    }
  }
}

void Service::Loop::remove(const Session& session) {
  sessions_.remove_if([&](const auto& held) { return held.get() == &session; });
  resume();
}

Service::Service(std::vector<Descriptor> listeners, const TcpStoreLimits& limits,
                 std::optional<std::string> secret) {
  try {
    const StandardNumbersHeld held;  // Asio opens three descriptors of its own.
    loop_ = std::make_unique<Loop>(std::move(listeners), limits, std::move(secret));
  } catch (const boost::system::system_error& error) {
    throw gloo::IoException(gloo::MakeString("Cannot start a TCP store: ", error.what(),
                                             ". Check the limit in `ulimit -n`."));
  }
}

Service::~Service() {
  if (generation_ != forkGeneration()) {
    // Its thread is not here, and its epoll set is the parent's too.
    [[maybe_unused]] const Loop* const abandoned = loop_.release();
  }
}

}  // namespace regloo::tcp_store
