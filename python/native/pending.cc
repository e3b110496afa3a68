#include "python/native/pending.h"

#include "python/core/completer.h"

namespace regloo::python {
namespace {

// The library's thread keeps no reference, so it never needs the GIL.
void afterwards(std::shared_ptr<Transfer> transfer, Held callback) {
  const gloo::Work work = transfer->work;
  work.then([transfer = std::move(transfer),
             callback = std::move(callback)](const std::exception_ptr& error) mutable {
    completer::post(
        [transfer = std::move(transfer), callback = std::move(callback), error]() mutable {
          if (!error) {
            transfer->finish();
          }
          withGil([&] { transfer.reset(); });
          if (callback) {
            callback();
          }
        });
  });
}

}  // namespace

void Transfer::finish() {
  if (output && output->isCopied()) {
    std::call_once(finished, [this] { output->close(); });
  }
}

Pending::~Pending() {
  const WithoutGil unlocked;
  try {
    if (transfer_->work.test()) {
      transfer_->finish();
    } else {
      afterwards(std::move(transfer_), {});
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The call has failed, which the context's next one will tell.
  }
}

bool Pending::wait(int64_t patience) const {
  const WithoutGil unlocked;
  const bool over = awaitInterruptibly(std::chrono::milliseconds(patience), [&](auto time) {
    return time.count() > 0 ? transfer_->work.waitFor(time) : transfer_->work.test();
  });
  if (over) {
    transfer_->finish();
  }
  return over;
}

void Pending::then(py::object callback) const {
  Held held(std::move(callback));
  const WithoutGil unlocked;
  afterwards(transfer_, std::move(held));
}

std::pair<int, size_t> Pending::received() const {
  const WithoutGil unlocked;
  return {transfer_->work.sourceRank(), transfer_->work.receivedBytes()};
}

}  // namespace regloo::python
