// A one-sided operation as its origin holds it, and how it is cut into steps.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "rma/record.hpp"

namespace sluice::rma {

// Who hears of an operation's end.
struct Owner {
  enum class Kind : std::uint8_t { nobody, completion, ticket };

  Kind kind = Kind::nobody;
  std::uint64_t word = 0;  // a Context or a Ticket
};

// These describe a whole operation, but for its target.
inline Step put_step(const ConstBuffer& bytes) {
  return {.verb = Verb::put, .size = bytes.size(), .source = fresh_copy(bytes)};
}
inline Step get_step(const Buffer& bytes) {
  return {.verb = Verb::get, .size = bytes.size(), .result = fresh_copy(bytes)};
}
inline Step update_step(const Update& update) {
  const bool reads = update.op == Op::read;
  return {.verb = reads || update.result.size() != 0 ? Verb::fetching_update : Verb::update,
          .op = update.op,
          .type = update.type,
          .size = reads ? update.result.size() : update.operand.size(),
          .source = update.operand,
          .compare = update.compare,
          .result = update.result};
}

// Whether an operation's op, type and buffers agree. Atomics are for host memory.
inline bool well_formed(const Step& whole) {
  return !is_atomic(whole.verb) ||
         ((raw(whole.source.kind()) | raw(whole.compare.kind()) | raw(whole.result.kind())) ==
              raw(MemoryKind::host) &&
          supported(whole.op, whole.type) && (whole.size & (size_of(whole.type) - 1)) == 0 &&
          (!whole.has_compare() || whole.compare.size() == whole.size) &&
          (!fetches(whole.verb) || whole.result.size() == whole.size));
}

inline bool is_set(Stride stride) { return (stride.block | stride.step) != 0; }

inline bool is_plain(const Target& target, const AccessOptions& options) {
  return !is_set(target.stride) && target.extents.empty() && !is_set(options.local_stride);
}

// Walks an operation's buffers and its target together. It must not move.
class Cutter {
 public:
  Cutter() = default;
  Cutter(const Cutter&) = delete;
  Cutter& operator=(const Cutter&) = delete;
  Cutter(Cutter&&) = delete;
  Cutter& operator=(Cutter&&) = delete;
  ~Cutter() = default;

  // Returns what is wrong with the arguments, if anything.
  Errc start(const Step& whole, const Target& target, Stride local);

  [[nodiscard]] Verb verb() const { return rest_.verb; }
  [[nodiscard]] Key key() const { return rest_.key; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] bool started() const { return started_; }
  [[nodiscard]] bool finished() const { return started_ && rest_.size == 0; }

  // How many of the next bytes are contiguous at both ends. Zero for an atomic, which never goes in bulk.
  [[nodiscard]] std::uint64_t run() const;
  // The next step, good until the next call. `most` is a multiple of every type's size.
  const Step& peek(std::uint64_t most);
  // Moves past the step that `peek` last gave.
  void advance();

 private:
  // From the target's offset.
  struct Bounds {
    std::uint64_t low;
    std::uint64_t high;
  };

  Errc gather(Stride local);
  Errc measure();
  Errc measure_stride(std::uint64_t unit, Bounds& bounds);
  Errc measure_extents(std::uint64_t unit, Bounds& bounds);
  [[nodiscard]] std::uint64_t remote_run() const;
  void skip_empty_extents();

  Step rest_;  // its offset is the target's, throughout
  std::uint64_t size_ = 0;
  bool started_ = false;
  Stride stride_;
  std::span<const Extent> extents_;  // that are left
  std::uint64_t into_extent_ = 0;
  Step step_;
  Shape shape_;
  std::array<std::byte, 2 * sizeof(long double)> operands_{};  // of a single element
  std::vector<iovec> blocks_;                                  // of a strided local buffer
};

enum class AccessId : std::uint64_t {};

// An operation that could not begin as one step, or that can be abandoned; or a flush.
struct Access {
  Owner owner;
  Peer peer{};
  bool flush = false;
  bool local = false;

  bool more = false;
  bool issued = false;     // no further step will be
  bool affecting = false;  // a step has been applied, or may have been
  Errc error = Errc::ok;
  std::uint32_t open = 0;        // steps that it waits for; for a flush, peers
  std::optional<Notice> notice;  // until sent
  std::vector<Serial> bulk;      // some of them long answered
  std::vector<PushId> pushes;
  Cutter cutter;
};

}  // namespace sluice::rma
