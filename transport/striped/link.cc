#include "transport/striped/link.h"

#include <charconv>
#include <list>
#include <map>
#include <optional>
#include <set>

#include "common/settings.h"
#include "gloo/common/logging.h"
#include "kernels/workers.h"
#include "transport/striped/join_handshake.h"
#include "transport/striped/stream.h"

namespace regloo::striped {
namespace {

constexpr int kUsualStripes = 4;
constexpr int kMostStripesOnPath = 16;
constexpr size_t kMostFurtherDescriptors = 128;
constexpr size_t kMostOpeningBytes = 128;

// Time is told in bytes of bulk data, so a link without any does no work for stripes.
constexpr uint64_t kFirstTry = uint64_t{4} << 20;
constexpr uint64_t kLookInterval = uint64_t{128} << 10;
constexpr uint64_t kPatience = uint64_t{1} << 30;
constexpr uint64_t kBackOff = 16;

class Accepted;

}  // namespace

struct Site {
  Options options;
  size_t budget = linkBudget();
  size_t links = 0;
  size_t further = 0;  // Descriptors.
  std::map<Proof, Accepted*> trusted;
};

namespace {

/// A stream that counts against its site's budget.
class Member : public Stream {
 public:
  Member(std::shared_ptr<Site> site, std::unique_ptr<Link> socket, bool local)
      : Stream(std::move(socket), local), site_(std::move(site)) {
    site_->links++;
  }
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() override {
    site_->links--;
    site_->further -= further_;
  }

  void trust() override { key_.emplace(site_->options.secret, std::exchange(opening_, {})); }

 protected:
  void noteOpening(ByteSpan bytes) {
    opening_.append(bytes.data, std::min(bytes.size, kMostOpeningBytes - opening_.size()));
  }

  /// The most further sockets that this link may have in all. Their poll set takes a descriptor.
  size_t room() const {
    const size_t most = std::min({kMostFurtherDescriptors, site_->budget / 4,
                                  site_->budget - std::min(site_->budget, site_->links)});
    return most - std::min(most, site_->further - further_ + 1);
  }

  void countSockets(size_t count) {
    site_->further -= further_;
    further_ = count + (hasPollSet() ? 1 : 0);
    site_->further += further_;
  }

  std::shared_ptr<Site> site_;
  std::optional<LinkKey> key_;

 private:
  std::string opening_;
  size_t further_ = 0;
};

/// The end that dials further sockets, whichever way the data goes: its calls are known to arrive.
class Dialled final : public Member {
 public:
  Dialled(std::shared_ptr<Site> site, std::unique_ptr<Link> socket, std::vector<Path> paths,
          bool local)
      : Member(std::move(site), std::move(socket), local), paths_(std::move(paths)) {}

  size_t send(ByteSpan head, ByteSpan body, uint64_t bodyId) override {
    const size_t taken = Stream::send(head, body, bodyId);
    bulk_ += body.size >= kBulkBytes ? taken : 0;
    if (!key_) {
      noteOpening({head.data, std::min(taken, head.size)});
      noteOpening({body.data, taken - std::min(taken, head.size)});
    }
    return taken;
  }

  ByteSpan peek(size_t wanted) override {
    peekedBulk_ = wanted >= kBulkBytes;
    return Stream::peek(wanted);
  }

  void release(size_t size) override {
    bulk_ += peekedBulk_ ? size : 0;
    Stream::release(size);
  }

  size_t receive(char* destination, size_t size) override {
    const size_t got = Stream::receive(destination, size);
    bulk_ += size >= kBulkBytes ? got : 0;
    return got;
  }

  void flush() override {
    if (bulk_ >= nextLook_ && key_ && !armed() &&
        (!local() || site_->options.withinHost || Workers::width() > 1)) {
      widen();
    }
    Stream::flush();
  }

 private:
  struct Attempt {
    uint32_t place;
    std::unique_ptr<Link> socket;
    JoinHandshake joining;
    bool joined = false;
  };

  void widen() {
    if (attempts_.empty()) {
      dial();
    }
    attempts_.remove_if([&](Attempt& attempt) { return !advance(attempt); });
    const bool hasControl = !attempts_.empty() && attempts_.front().place == kControl;
    if (hasOpenControl() || (hasControl && attempts_.front().joined &&
                             std::ranges::count(attempts_, true, &Attempt::joined) > 1)) {
      attempts_.remove_if([&](Attempt& attempt) { return attempt.joined && use(attempt); });
    }
    if (bulk_ > giveUpAt_ || (!hasOpenControl() && (!hasControl || attempts_.size() == 1))) {
      attempts_.clear();
    }
    countSockets(used_ + attempts_.size());
    nextLook_ = !attempts_.empty() ? bulk_ + kLookInterval
                : hasOpenControl() ? UINT64_MAX
                                   : bulk_ * kBackOff;
  }

  void dial() {
    const size_t wanted =
        std::min<size_t>(kMostStripes, site_->options.stripesOnPath * paths_.size());
    const size_t count = std::min(1 + wanted, room());
    giveUpAt_ = bulk_ + kPatience;
    // One stripe would be no better than the first socket.
    for (uint32_t place = kControl; count > 2 && place <= count; place++) {
      try {
        prepareFor(place);
        const size_t path = place == kControl ? 0 : (place - kFirstStripe) % paths_.size();
        attempts_.push_back({place, paths_[path](), {}});
      } catch (const std::exception& error) {
        GLOO_DEBUG("Cannot add a socket to a link: ", error.what());
      }
    }
  }

  // Returns false if it has failed.
  bool advance(Attempt& attempt) try {
    attempt.joined = attempt.joined || attempt.joining.join(*attempt.socket, *key_, attempt.place);
    return true;
  } catch (const std::exception& error) {
    GLOO_DEBUG("Cannot add a socket to a link: ", error.what());
    return false;
  }

  bool use(Attempt& attempt) {
    adopt(attempt.place, std::move(attempt.socket));
    open(attempt.place);
    used_++;
    return true;
  }

  std::vector<Path> paths_;
  std::list<Attempt> attempts_;
  size_t used_ = 0;
  bool peekedBulk_ = false;
  uint64_t bulk_ = 0;
  uint64_t nextLook_ = kFirstTry;
  uint64_t giveUpAt_ = 0;
};

/// A call: by its first byte either a new link, or a further socket for one.
class Accepted final : public Member {
 public:
  using Member::Member;
  ~Accepted() override {
    if (listed_) {
      site_->trusted.erase(key_->name);
    }
  }

  void trust() override {
    Member::trust();
    listed_ = site_->trusted.emplace(key_->name, this).second;
  }

  ByteSpan peek(size_t wanted) override {
    if (!key_ && !isNewLink()) {
      return {};
    }
    return peeked_ = Stream::peek(wanted);
  }

  void release(size_t size) override {
    if (!key_) {
      noteOpening({peeked_.data, size});
    }
    Stream::release(size);
  }

  size_t receive(char* destination, size_t size) override {
    // NOLINTNEXTLINE(bugprone-parent-virtual-call): that goes through `peek` and `release`.
    return key_ ? Stream::receive(destination, size) : Link::receive(destination, size);
  }

  // A socket that has joined a link is no longer here.
  size_t send(ByteSpan head, ByteSpan body, uint64_t bodyId) override {
    return handshake_ ? 0 : Stream::send(head, body, bodyId);
  }
  size_t unsent() override { return handshake_ ? 0 : Stream::unsent(); }
  pollfd arm(bool sending) override { return first() ? Stream::arm(sending) : pollfd{-1, 0, 0}; }
  void disarm(bool signalled) override {
    if (first()) {
      Stream::disarm(signalled);
    }
  }

 private:
  bool isNewLink() {
    if (!sorted_) {
      const ByteSpan arrived = first()->peek(1);
      sorted_ = arrived.size > 0;
      if (sorted_ && *arrived.data == JoinHandshake::kMark) {
        handshake_ = std::make_unique<JoinHandshake>();
      }
    }
    if (handshake_ && (!first() || join())) {
      throw gloo::IoException("it was a further socket for a link, and has joined that");
    }
    return sorted_ && !handshake_;
  }

  bool join() {
    if (!handshake_->hearRequest(*first())) {
      return false;
    }
    const auto found = site_->trusted.find(handshake_->request().name);
    if (found == site_->trusted.end()) {
      throw gloo::IoException("it wants a link that is not here");
    }
    Accepted& link = *found->second;
    if (!handshake_->examine(*first(), *link.key_)) {
      return false;
    }
    const uint32_t place = handshake_->request().place;
    if (!link.places_.contains(place) && link.places_.size() >= link.room()) {
      throw gloo::IoException("the budget of links has no room for a further socket");
    }
    link.prepareFor(place);
    link.places_.insert(place);
    link.countSockets(link.places_.size());
    handshake_->welcome(*first(), *link.key_);
    link.adopt(place, std::move(first()));
    return true;
  }

  bool sorted_ = false;
  bool listed_ = false;
  ByteSpan peeked_{};
  std::unique_ptr<JoinHandshake> handshake_;
  std::set<uint32_t> places_;
};

}  // namespace

Options Options::fromSettings() {
  Options options{kUsualStripes};
  const std::string word = readWord(kStripesSetting).value_or("");
  options.allPaths = word == "all" || word.starts_with("all:");
  if (!word.empty() && word != "all") {
    const char* const end = word.data() + word.size();
    const auto parsed =
        std::from_chars(word.data() + (options.allPaths ? 4 : 0), end, options.stripesOnPath);
    if (parsed.ec != std::errc() || parsed.ptr != end || options.stripesOnPath < 1 ||
        options.stripesOnPath > kMostStripesOnPath) {
      rejectSetting(kStripesSetting);
    }
  }
  return options;
}

std::shared_ptr<Site> makeSite(const Options& options) {
  auto site = std::make_shared<Site>();
  site->options = options;
  return site;
}

std::unique_ptr<Link> makeDialled(std::shared_ptr<Site> site, std::unique_ptr<Link> socket,
                                  std::vector<Path> paths, bool local) {
  return std::make_unique<Dialled>(std::move(site), std::move(socket), std::move(paths), local);
}

std::unique_ptr<Link> makeAccepted(std::shared_ptr<Site> site, std::unique_ptr<Link> socket,
                                   bool local) {
  return std::make_unique<Accepted>(std::move(site), std::move(socket), local);
}

}  // namespace regloo::striped
