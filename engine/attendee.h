#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/meeting.h"
#include "rendezvous/noticeboard.h"

namespace regloo {

/// Takes a rank through a Meeting on the calling thread, which alone may use the store. The store
/// only tells where to call: a rank posts its own record, and reads its parent's.
class Attendee {
 public:
  Attendee(Engine& engine, const Group& group, Record own, Noticeboard& board,
           std::chrono::milliseconds timeout);
  Attendee(const Attendee&) = delete;
  Attendee& operator=(const Attendee&) = delete;
  ~Attendee();

  /// Returns the records of all ranks, or throws an IoException that says why not.
  std::vector<Record> attend();

 private:
  /// Calls to one parent that keep failing.
  struct Setback {
    Clock::time_point since;
    uint8_t beat;
  };

  // attendee.cc
  bool over() const;
  template <typename Look>
  auto look(Look look) {
    const Engine::Turn turn(engine_);
    return turn.board().agenda().critical(look);
  }
  void beat();
  bool readOwnKey();
  bool post();
  Deadline releaseTable();
  void seekParent();
  void reconsiderParent(const Record& record);
  [[noreturn]] void giveUp();

  // roll_call.cc
  /// Asks around, within the grace period, and says who is missing.
  std::string callRoll();
  /// Says who is missing as far as this rank knows, without asking the store.
  std::string recallRoll();
  std::string closingAdvice();

  Engine& engine_;
  const Group& group_;
  Noticeboard& board_;
  const std::chrono::milliseconds timeout_;
  const Deadline deadline_;
  const Clock::duration grace_;  // For each step of explaining a failure.
  Record own_;                   // As it is posted.
  std::optional<Meeting> meeting_;

  std::string posted_;
  const Meeting::Asked* rival_ = nullptr;  // The latest other claim to our rank.
  Deadline nextBeat_{};
  Clock::duration beatInterval_;
  Deadline nextLook_{};
  Clock::duration lookInterval_;
  std::optional<Setback> setback_;
  std::optional<Clock::time_point> heldSince_;
  Deadline releaseAt_;
};

}  // namespace regloo
