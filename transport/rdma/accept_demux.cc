#include "transport/rdma/accept_demux.h"

namespace regloo::rdma {
namespace {

using gloo::transport::ByteSpan;

class AcceptDemux final : public Link {
 public:
  AcceptDemux(Site& site, std::unique_ptr<Link> socket, std::string socketName)
      : site_(site), link_(std::move(socket)), name_(std::move(socketName)) {}

  size_t send(ByteSpan head, ByteSpan body, uint64_t bodyId) override {
    return sorted() ? link_->send(head, body, bodyId) : 0;
  }
  ByteSpan peek(size_t wanted) override { return sorted() ? link_->peek(wanted) : ByteSpan{}; }
  void release(size_t size) override { link_->release(size); }
  size_t receive(char* destination, size_t size) override {
    return sorted() ? link_->receive(destination, size) : 0;
  }
  void flush() override { link_->flush(); }
  size_t unsent() override { return link_->unsent(); }
  size_t unacknowledged() override { return link_->unacknowledged(); }
  std::string trouble() override { return link_->trouble(); }
  pollfd arm(bool sending) override {
    armed_ = true;
    return link_->arm(sending);
  }
  void disarm(bool signalled) override {
    armed_ = false;
    link_->disarm(signalled);
  }
  size_t pieceBytes() const override { return link_->pieceBytes(); }
  void trust() override { link_->trust(); }
  std::string transportName() const override { return name_; }
  bool hasMoves() const override { return link_->hasMoves(); }
  std::unique_ptr<Region> admit(char* data, size_t size) override {
    return link_->admit(data, size);
  }
  Lending lending() const override { return link_->lending(); }
  std::unique_ptr<Region> lend(Pinnable& memory, char* data, size_t size) override {
    return link_->lend(memory, data, size);
  }
  std::unique_ptr<Move> move(const Move::Order& order) override { return link_->move(order); }
  bool reaches(GpuMemory& memory) override { return link_->reaches(memory); }

 private:
  // Not while it is armed, as an RDMA link sleeps on something else.
  bool sorted() {
    if (const ByteSpan first = sorted_ || armed_ ? ByteSpan{} : link_->peek(1); first.size > 0) {
      sorted_ = true;
      if (static_cast<SideChannel::Kind>(*first.data) >= SideChannel::Kind::Hello) {
        link_ = makeLink(site_, std::move(link_), false);
        name_.clear();
      }
    }
    return sorted_;
  }

  Site& site_;
  std::unique_ptr<Link> link_;
  std::string name_;
  bool armed_ = false;
  bool sorted_ = false;
};

}  // namespace

std::unique_ptr<Link> makeAcceptDemux(Site& site, std::unique_ptr<Link> socket,
                                      std::string socketName) {
  return std::make_unique<AcceptDemux>(site, std::move(socket), std::move(socketName));
}

}  // namespace regloo::rdma
