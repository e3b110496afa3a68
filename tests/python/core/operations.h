#pragma once

#include <future>

#include "python/core/group.h"
#include "tests/support/eventually.h"
#include "tests/support/ranks.h"

// Operations on integers, for ranks that are threads.
namespace regloo::python {

using OperationPointer = std::shared_ptr<Operation>;

/// One of two ranks.
class Rank {
 public:
  explicit Rank(const test::Context& context)
      : number(context->rank), group(std::make_shared<Group>(context)) {}

  /// In place.
  OperationPointer sum(std::span<int> data) const {
    gloo::Call call;
    call.collective = gloo::CollectiveKind::Allreduce;
    call.setElementType<int>();
    call.input = call.output = data.data();
    call.count = data.size();
    return submit(Operation::Kind::Collective, "sum", [&](Operation& operation) {
      operation.uses({Region(data.data(), data.size_bytes()), Access::Write});
      operation.onStart([&operation, call] { operation.add(call); });
    });
  }
  OperationPointer sum(int& value) const { return sum({&value, 1}); }

  OperationPointer barrier() const {
    return submit(Operation::Kind::Barrier, "barrier", [](Operation& operation) {
      operation.onStart([&operation] { operation.add(gloo::Call()); });
    });
  }

  OperationPointer send(const int& value, int tag = 0) const {
    return submit(Operation::Kind::Send, "send", [&](Operation& operation) {
      operation.setRoute(1 - number, tag);
      operation.uses({Region(&value, sizeof(value)), Access::Read});
      operation.onStart([&] { operation.addMessage(&value, sizeof(value), {}); });
    });
  }

  OperationPointer receive(int& value, int tag = 0) const {
    return submit(Operation::Kind::Receive, "receive", [&](Operation& operation) {
      const auto buffer = std::make_shared<int>();
      operation.setRoute(1 - number, tag);
      operation.uses({Region(&value, sizeof(value)), Access::Write});
      operation.onStart([&, buffer] { operation.addMessage(buffer.get(), sizeof(int), {}); });
      operation.then([&value, buffer] { value = *buffer; });
    });
  }

  template <typename Build>
  OperationPointer submit(Operation::Kind kind, const char* name, Build build) const {
    auto operation = std::make_shared<Operation>(group, kind, name, timeout);
    build(*operation);
    operation->submit(/*awaited=*/false);
    return operation;
  }

  const int number;
  const std::shared_ptr<Group> group;
  std::chrono::milliseconds timeout = test::kPatience;
};

inline void onTwoRanks(const std::function<void(Rank&)>& body) {
  test::runThreads(2, test::Wiring::Shm, [&](const test::Context& context) {
    std::optional<Rank> rank(context);
    body(*rank);
    context->closeConnections();
    const std::weak_ptr<Group> group = rank->group;
    rank.reset();
    test::eventually("nothing keeps the group", [&] { return group.expired(); });
  });
}

/// Waits, and throws the operation's error.
inline void finish(const OperationPointer& operation) {
  operation->startClock();
  ASSERT_TRUE(operation->waitFor(test::kPatience));
  if (operation->error()) {
    std::rethrow_exception(operation->error());
  }
}

inline std::string failureOf(const OperationPointer& operation) {
  return test::errorOf<gloo::IoException>([&] { finish(operation); });
}

/// Lets one thread wait for another, without the library.
class Signal {
 public:
  // With a reference of its own, as the signal may be destroyed as soon as it is raised.
  void raise() const { std::shared_ptr(promise_)->set_value(); }
  void await() const { ASSERT_EQ(raised_.wait_for(test::kPatience), std::future_status::ready); }

 private:
  std::shared_ptr<std::promise<void>> promise_ = std::make_shared<std::promise<void>>();
  std::shared_future<void> raised_ = promise_->get_future();
};

}  // namespace regloo::python
