// What open channels are used through: an endpoint's route, or a daemon's engine on a client's behalf.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/channel.hpp"
#include "sluice/one_sided.hpp"

namespace sluice {

struct Sink {
  SinkId id{};
  std::size_t size = 0;  // how much of the buffer it covers; 0 means no sink now, so ask again later
};

// A region, as this process reaches it.
struct Exposure {
  std::byte* data = nullptr;
  std::uint64_t size = 0;
  std::uint64_t base = 0;
  Rights rights = Rights::none;
  Tally* tally = nullptr;
  MemoryKind kind = MemoryKind::host;
};

class BulkCarrier {
 public:
  BulkCarrier() = default;
  BulkCarrier(const BulkCarrier&) = delete;
  BulkCarrier& operator=(const BulkCarrier&) = delete;
  BulkCarrier(BulkCarrier&&) = delete;
  BulkCarrier& operator=(BulkCarrier&&) = delete;
  virtual ~BulkCarrier() = default;

  // Bulk, in contiguous buffers that are not empty. The receiver opens a sink over the start of
  // `buffer` and sends its id in a record; the sender pushes each byte of it once, in any pieces.
  // Pushing to a sink that has closed is harmless, and may or may not complete.
  virtual Sink open_sink(ChannelId channel, Buffer buffer, Cookie cookie) = 0;
  virtual PushId push(ChannelId channel, SinkId sink, std::uint64_t offset, ConstBuffer bytes,
                      Cookie cookie) = 0;

  // On return the buffer is never touched again and nothing is reported. A stale id is ignored. A
  // stopped push must not fill its sink with bytes that were read after the return.
  virtual void close_sink(SinkId sink) = 0;
  virtual void cancel_push(PushId push) = 0;
};

class Carrier : public BulkCarrier {
 public:
  // Room for whole records, or null while the channel is full. Commit it before any other call. A record
  // on an idle channel leaves at once; one that follows closely may wait for the next poll.
  virtual std::byte* reserve(ChannelId channel, std::size_t size) = 0;
  virtual void commit(ChannelId channel, std::size_t size) = 0;
  // The same for a record that another follows at once, and that may wait for it or for the next poll.
  virtual void commit_more(ChannelId channel, std::size_t size) { commit(channel, size); }

  // The peer's region, if loads and stores reach it. The peer cannot close it until `leave`, so be brief.
  // Room that is reserved in between need not be committed.
  virtual const Exposure* enter(ChannelId /*channel*/, Key /*key*/) { return nullptr; }
  virtual void leave() {}
};

}  // namespace sluice
