// Both ends of a message that its receiver reads from the sender's own GPU memory.
//
//   Offer    With a payload: the whole message, of `word` bytes, can be read with this ticket.
//   Target   With 0: the receiver wants frames instead.
//   Return   The receiver has read it.
//   Placed   The sender's call was still going, so what was read is what was meant.
//
// Only the receiver's GPU ever works on a loan, so no rank writes to another's buffers.

#include "engine/operation.h"
#include "transport/shm/transport.h"

namespace regloo {

bool Outbox::mayLend() const {
  return owner_.agenda().gpuLoans && peer().transport() == shm::kName;
}

std::optional<bool> Outbox::lend(const std::string& ticket, size_t size) {
  if (loan_ == Loan::None) {
    loan_ = Loan::Offered;
    offer(size, kLast, ticket);
  }
  if (loan_ == Loan::Offered) {
    demand_.set(peer());
    return std::nullopt;
  }
  const bool returned = std::exchange(loan_, Loan::None) == Loan::Returned;
  if (returned) {
    peer().sendControl(destination_->frame(FrameKind::Placed, key_, size));
    coverEarlierFrames();
  }
  return returned;
}

const std::string* Inbox::loan() const {
  const bool next = placed_.empty() && parked_.empty() && offerIsNext();
  return next && !ticket_.empty() ? &ticket_ : nullptr;
}

bool Inbox::returnLoan() {
  if (loan_ == Loan::Confirmed) {
    loan_ = Loan::None;
    return true;
  }
  if (std::exchange(loan_, Loan::Returned) == Loan::None) {
    peer().sendControl(source_->frame(FrameKind::Return, first_.key()));
  }
  starve();
  return false;
}

}  // namespace regloo
