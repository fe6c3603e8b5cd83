// A ring of variable-size entries in shared memory, from one writer to one reader. Each end belongs to
// one thread at a time, and stays safe when the other is killed in mid-write or scribbles over the ring.
//
// An entry starts on a cache line with a header word, which the reader polls, so one of up to 56 bytes
// costs one line transfer. The reader reports its position only once per quarter of the ring. The ring
// makes no doorbell sound itself: calls return true when the caller should wake the other side.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "core/prefetch.hpp"
#include "core/time.hpp"

namespace sluice::ipc {

using sluice::cache_line;

// A word of shared memory. `at` is aligned to 8 bytes.
inline std::atomic_ref<std::uint64_t> shared_word(std::byte* at) {
  return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(at));
}

namespace ring_format {

// Offsets of the control words. Processors fetch lines in pairs, so the two groups are a pair apart.
inline constexpr std::size_t reader_state = 0;
inline constexpr std::size_t writer_takes_barriers = 8;
inline constexpr std::size_t consumed = 2 * cache_line;
inline constexpr std::size_t writer_waits = consumed + 8;
inline constexpr std::size_t control_size = 4 * cache_line;

// Values of reader_state. While the reader is `streaming` the writer uses no locked instruction, and the
// reader pays for that with membarrier(2) when it next sleeps.
inline constexpr std::uint64_t awake = 0;
inline constexpr std::uint64_t streaming = 1;
inline constexpr std::uint64_t asleep = 2;

// A header holds the size in 24 bits, the kind in 8, and then a stamp of its position, which is never 0.
inline constexpr std::size_t header_size = 8;
inline constexpr std::size_t size_mask = (1U << 24U) - 1;

constexpr std::uint32_t stamp_at(std::uint64_t position) {
  return static_cast<std::uint32_t>(position / cache_line * 2 + 1);
}
constexpr std::uint32_t stamp_in(std::uint64_t header) { return static_cast<std::uint32_t>(header >> 32U); }

// Where the next entry will go there is zero, or the header from one lap ago. All else is corruption.
constexpr bool vacant(std::uint64_t header, std::uint64_t position, std::size_t capacity) {
  return stamp_in(header) == stamp_at(position - capacity) || header == 0;
}

}  // namespace ring_format

// What the two ends agree on. Check `valid` before using one that another process sent.
struct RingShape {
  std::size_t capacity = 0;   // a power of two
  std::size_t max_entry = 0;  // up to a little under three quarters of the capacity
  std::uint64_t origin = 0;   // the first position, a multiple of the cache line

  // How much of the capacity an entry takes.
  static constexpr std::size_t span_of(std::size_t size) {
    return (ring_format::header_size + size + cache_line - 1) & ~(cache_line - 1);
  }

  [[nodiscard]] constexpr bool valid() const {
    return std::has_single_bit(capacity) && capacity <= std::size_t{1} << 30U && origin % cache_line == 0 &&
           max_entry <= ring_format::size_mask && span_of(max_entry) + cache_line <= capacity / 4 * 3;
  }

  // The bytes of memory, at first all zero, that the ring needs: a whole number of line pairs. An entry
  // never wraps; it overhangs the end.
  [[nodiscard]] constexpr std::size_t footprint() const {
    return (ring_format::control_size + capacity + span_of(max_entry) + cache_line) & ~(2 * cache_line - 1);
  }
};

// Whether a writer that took this long would do at least as well with `write_uncached`. Ordinary stores
// reach about 7 GB/s between cores that share a cache and 2 GB/s between others; uncached ones, 4 GB/s.
constexpr bool slower_than_memory(std::size_t bytes, Duration took) {
  return took > std::chrono::nanoseconds(bytes * 3 / 10);
}

class RingWriter {
 public:
  RingWriter() = default;
  // `memory` is aligned to a cache line and outlives the writer.
  RingWriter(std::byte* memory, const RingShape& shape);

  // Carries on from the `position` of a writer in another process.
  void resume(std::uint64_t position) { position_ = limit_ = claimed_ = cleared_ = position; }

  // Room for `size` bytes (at most max_entry), aligned to 8, or null if the ring is full or corrupt.
  // Until a commit it gives the same place and keeps what is there, so an entry can grow or be dropped.
  [[nodiscard]] std::byte* reserve(std::size_t size) {
    if (!fits(size) && !refresh_and_fit(size)) [[unlikely]] {
      return nullptr;
    }
    if (RingShape::span_of(size) > cache_line) cleared_ = position_;
    return slot(position_) + ring_format::header_size;
  }

  // Copies into reserved room by way of main memory, so that no line has to be taken from the reader.
  void write_uncached(std::byte* to, Bytes bytes);

  // Publishes the first `size` of the reserved bytes. `kind` is the caller's. True if the reader asked
  // to be woken, once for each request.
  [[nodiscard]] bool commit(std::size_t size, std::uint8_t kind = 0) {
    using namespace ring_format;
    const std::uint64_t start = position_;
    position_ += RingShape::span_of(size);
    // Old payload must not pass for a header. The release below publishes this store too. Looking can cost
    // a cache miss, since the reader fetches ahead.
    const auto next = shared_word(slot(position_));
    if (static_cast<std::int64_t>(cleared_ - position_) < 0 &&
        !vacant(next.load(std::memory_order_relaxed), position_, capacity_)) {
      next.store(0, std::memory_order_relaxed);
    }
    // Pairs with the acquire in RingReader::peek.
    shared_word(slot(start))
        .store(std::uint64_t{stamp_at(start)} << 32U | std::uint64_t{kind} << 24U | size,
               std::memory_order_release);
    if (static_cast<std::int64_t>(claimed_ - position_) <= 0) claim_lines();
    // Pairs with the membarrier in RingReader::request_wake.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return shared_word(control_ + reader_state).load(std::memory_order_relaxed) != streaming &&
           take_wake_request();
  }

  // Asks to be woken when the reader next frees room. False if `size` bytes fit already, or the ring is
  // corrupt: do not sleep then.
  [[nodiscard]] bool request_wake(std::size_t size);

  // As the result of `commit`, for news that was stored outside the ring. The reader must look for such
  // news after its `request_wake`.
  [[nodiscard]] bool take_wake_request();

  // A hint that the next commit will wake the reader. Relaxed: a request just made may be missed.
  [[nodiscard]] bool reader_waits() const {
    using namespace ring_format;
    return (shared_word(control_ + reader_state).load(std::memory_order_relaxed) & asleep) != 0;
  }

  // Whether the reader has reported every entry consumed; see RingReader::publish.
  [[nodiscard]] bool drained();

  // Of the next entry. The reader counts alike.
  [[nodiscard]] std::uint64_t position() const { return position_; }

  // The reader reported an impossible position. This is final.
  [[nodiscard]] bool corrupt() const { return corrupt_; }

 private:
  [[nodiscard]] std::byte* slot(std::uint64_t position) const {
    return control_ + ring_format::control_size + (position & (capacity_ - 1));
  }
  // The line after the entry must be free as well, since commit may clear its header.
  [[nodiscard]] bool fits(std::size_t size) const { return RingShape::span_of(size) < limit_ - position_; }
  bool refresh_and_fit(std::size_t size);
  void claim_lines();

  std::byte* control_ = nullptr;
  std::size_t capacity_ = 0;
  std::uint64_t position_ = 0;
  std::uint64_t limit_ = 0;    // the reader's last known position, plus the capacity
  std::uint64_t claimed_ = 0;  // the last line that claim_lines took
  std::uint64_t cleared_ = 0;  // the last of those whose header is still zero
  std::uint64_t origin_ = 0;
  bool corrupt_ = false;
};

struct RingEntry {
  // Inside the ring, whatever the writer does, but a faulty one can still change them: copy, then check.
  Bytes bytes;
  std::uint8_t kind = 0;

  explicit operator bool() const { return bytes.data() != nullptr; }
};

class RingReader {
 public:
  RingReader() = default;
  // `memory` is aligned to a cache line and outlives the reader.
  RingReader(std::byte* memory, const RingShape& shape);

  // Carries on from the `position` of a reader in another process.
  void resume(std::uint64_t position);

  // The oldest entry; none if the ring is empty or corrupt. Each call reads the header anew, so keep the
  // result rather than ask twice about one entry.
  [[nodiscard]] RingEntry peek() {
    using namespace ring_format;
    std::byte* const slot = next_slot();
    // Pairs with the release in RingWriter::commit.
    const std::uint64_t header = shared_word(slot).load(std::memory_order_acquire);
    const std::size_t size = header & size_mask;
    if (stamp_in(header) == stamp_at(position_) && size < size_limit_) {
      return {{slot + header_size, size}, static_cast<std::uint8_t>(header >> 24U)};
    }
    if (!ring_format::vacant(header, position_, capacity_)) [[unlikely]] {
      size_limit_ = 0;
    }
    return {};
  }

  // Whether `peek` would find no entry, and the ring is sound. Relaxed: `peek` does the ordering.
  [[nodiscard]] bool vacant() const {
    return !corrupt() && ring_format::vacant(shared_word(next_slot()).load(std::memory_order_relaxed),
                                             position_, capacity_);
  }

  // Frees the entry that `peek` returned. True if the writer asked to be woken, once for each request.
  [[nodiscard]] bool pop(const RingEntry& entry) {
    position_ += RingShape::span_of(entry.bytes.size());
    ++entries_since_sleep_;
    return position_ - published_ >= capacity_ / 4 && finish_quarter();
  }

  // Reports the position now. Only a writer that waits for `drained` needs it. True as for `pop`.
  [[nodiscard]] bool publish();

  // Asks to be woken by the next commit. False if there is an entry already, or the ring is corrupt: do
  // not sleep then. The first request after a long stream interrupts the cores that run writers.
  [[nodiscard]] bool request_wake();

  // Spares the writer a doorbell that is no longer wanted. Optional.
  void cancel_wake();

  [[nodiscard]] std::uint64_t position() const { return position_; }

  // `peek` met an impossible header. This is final.
  [[nodiscard]] bool corrupt() const { return size_limit_ == 0; }

 private:
  [[nodiscard]] std::byte* next_slot() const {
    return control_ + ring_format::control_size + (position_ & (capacity_ - 1));
  }
  bool finish_quarter();

  std::byte* control_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t size_limit_ = 0;  // entries are smaller than this
  std::uint64_t position_ = 0;
  std::uint64_t published_ = 0;
  std::uint64_t origin_ = 0;
  std::uint64_t entries_since_sleep_ = 0;
  bool streaming_ = false;
};

// Registers the process for membarrier(2), as the first ring otherwise does. That takes milliseconds once
// a process has a second thread, so call this early. False if the kernel refuses; rings then work with
// one locked instruction per commit.
bool enable_ring_barriers();

}  // namespace sluice::ipc
