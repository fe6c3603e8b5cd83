// The target's side of one-sided operations: it checks requests, carries them out and answers. An endpoint
// has one for each route, and a daemon one for each client. It has no thread and no clock.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "core/backlog.hpp"
#include "core/index_list.hpp"
#include "core/slot_table.hpp"
#include "rma/record.hpp"

namespace sluice::rma {

using Regions = absl::flat_hash_map<Key, Exposure>;

struct ExecutorImage;

// Its state is plain data that names memory by key and offset.
class Executor {
 public:
  Executor(const Regions& regions, Carrier& carrier) : Executor(regions, carrier, carrier) {}
  Executor(const Regions& regions, Carrier& carrier, BulkCarrier& bulk)
      : regions_(regions), carrier_(carrier), bulk_(bulk) {}

  // Whether a request concerns a region, a transfer or a refusal of this executor's. A daemon leaves the
  // rest to its client.
  [[nodiscard]] bool concerns(ChannelId channel, RecordHeader header, Bytes body) const;
  // An error is the channel's end. A notice is dropped, so deliver those that do not concern it.
  Errc serve(ChannelId channel, RecordHeader header, Bytes body);
  // Call this after each run of `serve`.
  void acknowledge() {
    if (run_.count != 0) send_run();
  }

  void filled(Cookie sink);
  void failed(Cookie sink_or_push);  // in a region on a device
  // The region is about to go. Fails the transfers that use it.
  void withdraw(Key key);
  // The channel has ended, or is about to be closed.
  void forget(ChannelId channel);

  // Sends the answers that found no room, and asks again for sinks. Returns the work done.
  std::size_t advance() { return stalled_.empty() ? 0 : retry(); }
  [[nodiscard]] bool stalled() const { return !stalled_.empty(); }
  // About how much memory its transfers and unsent answers take.
  [[nodiscard]] std::size_t footprint() const { return jobs_.size() * 2 * sizeof(Job) + unsent_; }
  // Whether a tally has counted since the last call.
  [[nodiscard]] bool take_news() { return std::exchange(news_, false); }

  // For a takeover. The regions must have been restored first. Throws Error if the image is damaged.
  [[nodiscard]] ExecutorImage save() const;
  void restore(const ExecutorImage& image);

 private:
  enum class JobId : std::uint64_t {};

  // A bulk put or get.
  struct Job {
    ChannelId channel{};
    Serial serial = 0;
    Verb verb = Verb::put;
    Key key{};
    std::uint64_t offset = 0;  // of the bytes that a put has no sink for yet
    std::uint64_t unasked = 0;
    std::uint32_t open_sinks = 0;
    bool last = false;  // of its operation
    // Later operations, whose counting waits for it.
    std::uint32_t reads = 0;
    std::uint32_t writes = 0;
    std::vector<std::uint64_t> handles;  // SinkIds, or a PushId; some of them stale
    ListLinks in_region{};
  };

  // Only a channel that has needed any of this has one.
  struct Visitor {
    std::vector<JobId> jobs;  // oldest first
    Backlog answers;
    bool drops_notice = false;
    bool stalled = false;
  };

  Errc serve_step(ChannelId channel, RecordHeader header, Bytes body);
  Errc serve_puts(ChannelId channel, Bytes body);
  // Performs a step that is not in bulk, and answers. False, with no answer, if a device failed.
  bool carry_out(ChannelId channel, Serial serial, const Exposure& region, Step& step);
  Errc refuse(ChannelId channel, RecordHeader request, Serial serial, Errc error);
  Errc begin_job(ChannelId channel, Serial serial, const Exposure& region, const Step& step, SinkId sink);
  // Opens what sinks it can. False if it has none, and must be tried again.
  bool invite(JobId id);
  void stop(const Job& job);
  void erase_job(JobId id);
  void end_job(JobId id, Errc error);
  [[nodiscard]] std::optional<JobId> find_job(ChannelId channel, Serial serial) const;
  void count(ChannelId channel, Serial serial, Key key, std::uint32_t reads, std::uint32_t writes);

  void applied(ChannelId channel, Serial serial);

  void send_run();
  // Calls `write` with room for an answer, which leaves now or as soon as it can.
  template <class Write>
  void answer(ChannelId channel, std::size_t size, Write write);
  template <class Record>
  void answer(ChannelId channel, const Record& record);
  void stall(ChannelId channel);
  std::size_t retry();

  const Regions& regions_;
  Carrier& carrier_;
  BulkCarrier& bulk_;
  ChannelId run_channel_{};
  record::Applied run_;
  SlotTable<JobId, Job> jobs_;
  absl::flat_hash_map<ChannelId, Visitor> visitors_;
  absl::flat_hash_map<Key, IndexList<&Job::in_region>> jobs_by_key_;
  std::vector<ChannelId> stalled_;  // some may have been forgotten
  std::size_t unsent_ = 0;          // bytes of answers
  std::vector<std::byte> fetched_;  // from a device, for one answer
  bool overflowed_ = false;         // the channel being served has not read its answers
  bool news_ = false;
};

}  // namespace sluice::rma
