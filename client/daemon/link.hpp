// A client's attachment to its daemon: the segment, the rings, and the doorbell. Used under the
// endpoint's lock.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "client/daemon/call.hpp"
#include "ipc/outbox.hpp"
#include "ipc/segment.hpp"

namespace sluice::client {

// Consecutive records for one channel grow one command in the ring, the batch. Any other command
// publishes it first, so the daemon sees everything in order.
class DaemonLink {
 public:
  explicit DaemonLink(const std::string& socket);  // throws Error

  [[nodiscard]] const Locator& locator() const { return locator_; }
  [[nodiscard]] const std::string& first_driver() const { return first_driver_; }
  [[nodiscard]] bool encrypted() const { return encrypted_; }
  [[nodiscard]] std::byte* staging() const { return segment_.data() + ipc::client_segment::staging; }
  DaemonCall& call() { return call_; }

  // Room for a record in the batch, or null if that is another channel's, or full.
  std::byte* extend_batch(ChannelId channel, std::size_t size) {
    return channel == batch_channel_ && batch_size_ + size <= batch_limit_ ? batch_ + batch_size_ : nullptr;
  }
  // Room for `limit` bytes of records, or null if the ring is full. No batch may be open.
  std::byte* begin_batch(ChannelId channel, ipc::ChannelName name, std::size_t limit);
  void commit(std::size_t size) {
    batch_size_ += size;
    // Pairs with the acquire in RingPort::read_open_batch.
    ipc::shared_word(segment_.data() + ipc::client_segment::open_batch)
        .store(batch_word_ + batch_size_, std::memory_order_release);
  }
  // A daemon that sleeps does not look at the batch.
  [[nodiscard]] bool daemon_sleeps() const { return commands_.reader_waits(); }
  // Returns whether there was one.
  bool publish_batch() { return batch_channel_ != ChannelId{} && publish_open_batch(); }

  template <class Command>
  void post(const Command& command) {
    publish_batch();
    if (lost_) return;
    commands_.post(command);
    ++commands_written_;
    ring_if_due();
  }

  // Sends what was held back. Returns the work done.
  std::size_t flush() {
    const std::size_t batches = publish_batch() ? 1 : 0;
    const std::size_t held = commands_.flush();
    ring_if_due();
    return batches + held;
  }

  [[nodiscard]] ipc::RingEntry next_event() { return events_.peek(); }
  void finish_event(const ipc::RingEntry& event) {
    if (events_.pop(event)) doorbell_.ring_doorbell();
  }

  // Waits until the daemon has carried out every command so far, or has gone, or `limit` passes.
  void fence(Instant limit = never);
  // Detaches in good order, and waits likewise.
  void leave(Instant limit);

  // Quietens the doorbell, and notices if the daemon has gone.
  void tend();
  // Once true, the daemon touches nothing more. Its last events can still be read.
  [[nodiscard]] bool lost() const { return lost_; }

  // False if there is work now.
  [[nodiscard]] bool prepare_sleep(std::vector<int>& descriptors);

 private:
  bool publish_open_batch();
  void ring_if_due() {
    if (commands_.take_doorbell()) doorbell_.ring_doorbell();
  }
  template <class Condition>
  void wait_for(Condition condition, Instant limit);

  ChannelId batch_channel_{};
  std::byte* batch_ = nullptr;
  std::size_t batch_size_ = 0;  // the channel's name included
  std::size_t batch_limit_ = 0;
  std::uint64_t batch_word_ = 0;  // its OpenBatch, with a size of zero

  ipc::Segment segment_;
  ipc::Outbox commands_;
  ipc::RingReader events_;
  DaemonCall call_;  // made after those, since a crowded daemon drops callers that are slow to speak
  ipc::UnixSocket doorbell_;
  Locator locator_;
  std::string first_driver_;
  bool encrypted_ = false;
  std::uint32_t commands_written_ = 0;
  std::uint64_t fences_ = 0;
  bool lost_ = false;
};

}  // namespace sluice::client
