#include "algorithms/verify/checker_memory.h"

#include <algorithm>

namespace regloo {
namespace {

// All buffers share one address space, so that aliasing is plain overlap.
constexpr size_t kSeparateOutput = size_t{1} << 62;
constexpr size_t kScratch = size_t{2} << 62;
constexpr size_t kWide = size_t{3} << 62;

struct Access {
  size_t begin;
  size_t end;
  const Event* event;
  bool writes;
};

/// A write may cover exactly what its own step reads, or what the step that it trails reads.
bool mayOverlap(const Access& write, const Access& other) {
  const bool trails = write.event->step->trailsPrevious && other.event + 1 == write.event;
  return !other.writes && write.begin == other.begin && write.end == other.end &&
         (write.event == other.event || trails);
}

bool continues(const Piece& before, const Piece& after) {
  return before.expression == after.expression &&
         before.inputOffset + before.count == after.inputOffset;
}

void checkOverlaps(std::vector<Access>& accesses) {
  std::sort(accesses.begin(), accesses.end(),
            [](const Access& left, const Access& right) { return left.begin < right.begin; });
  for (auto first = accesses.begin(); first != accesses.end(); ++first) {
    for (auto second = first + 1; second != accesses.end() && second->begin < first->end;
         ++second) {
      const Access& write = first->writes ? *first : *second;
      if (write.writes && !mayOverlap(write, first->writes ? *second : *first)) {
        write.event->fail("writes a span that overlaps another in use");
      }
    }
  }
}

}  // namespace

uint32_t Expressions::combine(uint32_t left, uint32_t right) {
  const auto [entry, isNew] = numbers_.try_emplace(uint64_t{left} << 32 | right,
                                                   static_cast<uint32_t>(size_ + nodes_.size()));
  if (isNew) {
    nodes_.push_back({left, right, ranksIn(left) + ranksIn(right),
                      std::max(roundingsIn(left), roundingsIn(right))});
  }
  return entry->second;
}

bool Expressions::hasEveryRankOnce(uint32_t expression) {
  if (expression < size_) {
    return size_ == 1;
  }
  bool& complete = nodes_[expression - size_].complete;
  if (complete) {
    return true;
  }
  std::vector<bool> seen(size_);
  size_t leaves = 0;
  for (std::vector<uint32_t> pending{expression}; !pending.empty();) {
    const uint32_t next = pending.back();
    pending.pop_back();
    if (next >= size_) {
      pending.push_back(nodes_[next - size_].left);
      pending.push_back(nodes_[next - size_].right);
    } else if (seen[next]) {
      return false;
    } else {
      seen[next] = true;
      leaves++;
    }
  }
  complete = leaves == size_;
  return complete;
}

Memory::Memory(int rank, const BufferShape& shape, bool inPlace) : shape_(shape) {
  if (!inPlace) {
    shape_.inputStart = 0;
    shape_.outputStart = kSeparateOutput;
  }
  if (shape.inputCount != 0) {
    cells_.push_back({shape_.inputStart, {shape.inputCount, static_cast<uint32_t>(rank), 0}});
  }
}

size_t Memory::addressOf(Operand operand) const {
  if (operand.kind == Operand::Scratch || operand.kind == Operand::Wide) {
    return (operand.kind == Operand::Wide ? kWide : kScratch) + operand.index;
  }
  return (operand.kind == Operand::Input ? shape_.inputStart : shape_.outputStart) + operand.index;
}

void Memory::checkBounds(const Event& event, Operand operand) const {
  size_t size = operand.kind == Operand::Input ? shape_.inputCount : shape_.outputCount;
  if (operand.kind == Operand::Scratch || operand.kind == Operand::Wide) {
    size = kSeparateOutput;  // Scratch grows to fit, but not to an offset that has wrapped round.
  }
  if (operand.index > size || event.step->count > size - operand.index) {
    event.fail("goes out of bounds");
  }
}

void Memory::checkRound(std::span<const Event> round) const {
  std::vector<Access> accesses;
  accesses.reserve(2 * round.size());
  for (const Event& event : round) {
    const auto record = [&](std::span<const Operand> operands, bool writes) {
      for (const Operand operand : operands) {
        if (operand.isPeer()) {
          continue;
        }
        checkBounds(event, operand);
        if (writes && operand.kind == Operand::Input) {
          event.fail("writes the input");
        }
        const size_t address = addressOf(operand);
        const bool skipped = writes && event.sources.size() == 1 && !event.sources[0].isPeer() &&
                             addressOf(event.sources[0]) == address;
        if (!skipped && event.step->count != 0) {
          accesses.push_back({address, address + event.step->count, &event, writes});
        }
      }
    };
    record(event.sources, /*writes=*/false);
    record(event.destinations, /*writes=*/true);
  }
  checkOverlaps(accesses);
}

std::vector<Memory::Cell>::const_iterator Memory::firstEndingAfter(size_t address) const {
  return std::partition_point(cells_.begin(), cells_.end(),
                              [&](const Cell& cell) { return cell.end() <= address; });
}

bool Memory::read(Operand operand, size_t count, std::vector<Piece>& pieces) const {
  const size_t begin = addressOf(operand);
  auto cell = firstEndingAfter(begin);
  for (size_t address = begin; address < begin + count; ++cell) {
    if (cell == cells_.end() || cell->address > address) {
      return false;
    }
    const Piece piece{std::min(cell->end(), begin + count) - address, cell->piece.expression,
                      cell->piece.inputOffset + (address - cell->address)};
    if (address != begin && continues(pieces.back(), piece)) {
      pieces.back().count += piece.count;
    } else {
      pieces.push_back(piece);
    }
    address += piece.count;
  }
  return true;
}

size_t Memory::splitAt(size_t address) {
  const auto next = firstEndingAfter(address);
  const size_t index = next - cells_.begin();
  if (next == cells_.end() || next->address >= address) {
    return index;
  }
  const size_t kept = address - next->address;
  const Piece rest{next->piece.count - kept, next->piece.expression,
                   next->piece.inputOffset + kept};
  cells_[index].piece.count = kept;
  cells_.insert(next + 1, {address, rest});
  return index + 1;
}

void Memory::write(Operand operand, std::span<const Piece> pieces) {
  size_t address = addressOf(operand);
  size_t end = address;
  for (const Piece& piece : pieces) {
    end += piece.count;
  }
  const auto first = static_cast<ptrdiff_t>(splitAt(address));
  const auto last = static_cast<ptrdiff_t>(splitAt(end));
  // The later cells move only if the number changes, as moving them is most of the work.
  const ptrdiff_t needed = first + std::ssize(pieces);
  if (needed < last) {
    cells_.erase(cells_.begin() + needed, cells_.begin() + last);
  } else {
    cells_.insert(cells_.begin() + last, needed - last, Cell{});
  }
  auto cell = cells_.begin() + first;
  for (const Piece& piece : pieces) {
    *cell++ = {address, piece};
    address += piece.count;
  }
  joinAt(needed);
  joinAt(first);
}

void Memory::joinAt(size_t index) {
  if (index == 0 || index >= cells_.size()) {
    return;
  }
  Cell& before = cells_[index - 1];
  const Cell& after = cells_[index];
  if (before.end() == after.address && continues(before.piece, after.piece)) {
    before.piece.count += after.piece.count;
    cells_.erase(cells_.begin() + static_cast<ptrdiff_t>(index));
  }
}

void Memory::forgetScratch() {
  cells_.erase(firstEndingAfter(kScratch), cells_.end());
}

}  // namespace regloo
