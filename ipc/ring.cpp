#include "ipc/ring.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "core/membarrier.hpp"

namespace sluice::ipc {

using namespace ring_format;

namespace {

// The barrier that ends a stream interrupts every core that runs a writer, so it must have been earned.
constexpr std::uint64_t entries_to_stream = 4096;

// The reader's prefetcher takes back what is claimed further ahead than this.
constexpr std::uint64_t lines_claimed = 16;

}  // namespace

// A forked child inherits the registration along with this answer.
bool enable_ring_barriers() {
  static const bool enabled = membarrier(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
  return enabled;
}

RingWriter::RingWriter(std::byte* memory, const RingShape& shape)
    : control_(memory),
      capacity_(shape.capacity),
      position_(shape.origin),
      limit_(shape.origin + shape.capacity),
      claimed_(shape.origin),
      cleared_(shape.origin),
      origin_(shape.origin) {
  // Pairs with the acquire in RingReader::finish_quarter.
  shared_word(control_ + writer_takes_barriers)
      .store(enable_ring_barriers() ? 1 : 0, std::memory_order_release);
}

bool RingWriter::refresh_and_fit(std::size_t size) {
  if (corrupt_) return false;
  // Pairs with the release in RingReader::publish.
  const std::uint64_t reported = origin_ + shared_word(control_ + consumed).load(std::memory_order_acquire);
  const std::uint64_t known = limit_ - capacity_;
  corrupt_ = reported - known > position_ - known || reported % cache_line != 0;
  limit_ = corrupt_ ? position_ : reported + capacity_;
  return fits(size);
}

void RingWriter::write_uncached(std::byte* to, Bytes bytes) {
#ifdef __x86_64__
  // Whole lines only: a part of one would cost a read from memory.
  const std::size_t head = std::min(-std::bit_cast<std::uintptr_t>(to) % cache_line, bytes.size());
  const std::size_t tail = head + (bytes.size() - head) / cache_line * cache_line;
  for (std::size_t at = head; at < tail; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(&bytes[at])));
  }
  copy_bytes(to, bytes.data(), head);
  copy_bytes(to + tail, bytes.data() + tail, bytes.size() - tail);
  // The release in `commit` does not order these stores.
  _mm_sfence();
  // The next entry will likely be written this way too, so the commit is to claim nothing.
  claimed_ = position_ + (to - slot(position_)) + bytes.size() + cache_line;
#else
  copy_bytes(to, bytes.data(), bytes.size());
#endif
}

// Taking a line back from the reader's cache costs a round trip between cores, which the processor
// overlaps only for stores that follow each other closely. A prefetch does not do it.
void RingWriter::claim_lines() {
  claimed_ = position_ + std::min<std::uint64_t>(lines_claimed * cache_line, limit_ - position_ - cache_line);
  cleared_ = claimed_;
  for (std::uint64_t line = position_; line != claimed_;) {
    line += cache_line;
    // Relaxed: the reader gets here only through a later commit.
    shared_word(slot(line)).store(0, std::memory_order_relaxed);
  }
}

bool RingWriter::take_wake_request() {
  // Pairs with the exchange in RingReader::request_wake: whichever comes second sees the other's work.
  return (shared_word(control_ + reader_state).fetch_and(~asleep, std::memory_order_acq_rel) & asleep) != 0;
}

bool RingWriter::request_wake(std::size_t size) {
  // Pairs with the exchange in RingReader::publish: whichever comes second sees the other's work.
  shared_word(control_ + writer_waits).exchange(1, std::memory_order_acq_rel);
  return !refresh_and_fit(size) && !corrupt_;
}

bool RingWriter::drained() {
  refresh_and_fit(0);
  return limit_ - position_ == capacity_;
}

RingReader::RingReader(std::byte* memory, const RingShape& shape)
    : control_(memory),
      capacity_(shape.capacity),
      size_limit_(shape.max_entry + 1),
      position_(shape.origin),
      published_(shape.origin),
      origin_(shape.origin) {
  enable_ring_barriers();
}

// That reader may have been about to publish, and may have been streaming.
void RingReader::resume(std::uint64_t position) {
  position_ = position;
  published_ = position - capacity_ / 4;
  streaming_ = enable_ring_barriers();
}

bool RingReader::publish() {
  published_ = position_;
  // Pairs with the acquire in RingWriter::refresh_and_fit.
  shared_word(control_ + consumed).store(position_ - origin_, std::memory_order_release);
  // Pairs with the exchange in RingWriter::request_wake.
  return shared_word(control_ + writer_waits).exchange(0, std::memory_order_acq_rel) != 0;
}

// A reader that sleeps often leaves the cost of waking with the writer, and so interrupts nobody.
bool RingReader::finish_quarter() {
  // The acquire pairs with the release in RingWriter's constructor.
  if (!streaming_ && entries_since_sleep_ >= entries_to_stream && enable_ring_barriers() &&
      shared_word(control_ + writer_takes_barriers).load(std::memory_order_acquire) != 0) {
    streaming_ = true;
    // Read by RingWriter::commit, which is merely slower until it sees this.
    shared_word(control_ + reader_state).store(streaming, std::memory_order_relaxed);
  }
  return publish();
}

bool RingReader::request_wake() {
  if (peek() || corrupt()) return false;
  entries_since_sleep_ = 0;
  // Pairs with the fetch_and in RingWriter::take_wake_request.
  shared_word(control_ + reader_state).exchange(asleep, std::memory_order_acq_rel);
  if (streaming_) {
    streaming_ = false;
    // Pairs with the compiler fence in RingWriter::commit: a commit that missed the flag is visible after
    // this. Should the call fail, the caller's next pass gives that store the time to land.
    if (!membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED)) return false;
  }
  return !peek() && !corrupt();
}

void RingReader::cancel_wake() {
  // Read by RingWriter::take_wake_request; losing that race costs one needless doorbell.
  if (!streaming_) shared_word(control_ + reader_state).store(awake, std::memory_order_relaxed);
}

}  // namespace sluice::ipc
