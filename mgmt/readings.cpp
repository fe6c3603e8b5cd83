#include "mgmt/readings.hpp"

#include "mgmt/accounts.hpp"
#include "mgmt/crew.hpp"

namespace sluice::mgmt {
namespace {

double value_of(std::uint64_t count) { return static_cast<double>(count); }
double value_of(const Counter& counter) { return value_of(counter.get()); }
double value_of(Duration duration) { return std::chrono::duration<double>(duration).count(); }

Reading total(const char* name, const auto& source, const char* help) {
  return {name, Reading::Kind::total, value_of(source), help};
}

Reading level(const char* name, const auto& source, const char* help) {
  return {name, Reading::Kind::level, value_of(source), help};
}

Reading drops(const char* cause, const Counter& counter) {
  return {cause, Reading::Kind::drops, value_of(counter)};
}

Reading durations(const char* name, const DurationHistogram& histogram, const char* help) {
  return {name, Reading::Kind::durations, 0, help, &histogram};
}

}  // namespace

void add_to(ReadingList& sum, const ReadingList& part) {
  if (sum.empty()) {
    sum = part;
    return;
  }
  for (std::size_t at = 0; at < part.size(); ++at) sum[at].value += part[at].value;
}

Readings::Readings(const Crew& crew, const Accounts& accounts) : crew_(crew), accounts_(accounts) {
  for (const hw::Queues& queues : crew.rails()) {
    const hw::RailInfo& info = queues.front()->info();
    rails.push_back({info.driver + ':' + info.device, &info});
  }
  for (const Crew::Member& member : crew.members()) cores.push_back(member.cpu);
}

ReadingList Readings::of_daemon() const {
  const ClientCounters& clients = accounts_.counters();
  return {
      level("clients", clients.clients, "Endpoints attached."),
      total("attaches", clients.attaches, "Endpoints that have attached."),
      total("evictions", clients.evictions, "Endpoints detached for breaking the client protocol."),
      level("shared_bytes", clients.shared_bytes, "Memory that endpoints have allocated and shared."),
  };
}

ReadingList Readings::of_core(std::size_t core) const {
  const node::Poller& poller = crew_.members()[core].poller;
  const dataplane::EngineCounters& engine = poller.engine().counters();
  const node::PollCounters& polls = poller.counters();
  return {
      level("connections", engine.connections, "Connections to other engines."),
      level("channels", engine.channels, "Channels between endpoints."),
      level("blocks_in_use", engine.blocks_in_use, "Blocks of unacknowledged or undelivered records."),
      total("credit_stalls", engine.credit_stalls, "Times that a channel waited for its receiver's credit."),
      total("connection_failures", engine.connection_failures, "Connections that failed with channels open."),
      total("polls", polls.polls, "Passes of the polling loop."),
      total("busy_polls", polls.busy_polls, "Passes that found work."),
      total("busy_seconds", polls.busy_time.sum(), "Time spent in passes that found work."),
      level("longest_poll_seconds", polls.longest.get(Clock::now()),
            "The longest pass of the last minute or two."),
      total("sleeps", polls.sleeps, "Times that the polling thread slept."),
      durations("poll_seconds", polls.busy_time, "The length of passes that found work."),
      durations("delivery_seconds", engine.delivery,
                "From taking a record until its acknowledgement, sampled."),
  };
}

ReadingList Readings::of_rail(std::size_t rail) const {
  const hw::Driver& queue = *crew_.rails()[rail].front();
  return {
      level("link_down", queue.counters().link_down, "1 while the device has no link."),
      level("link_speed_bytes", std::uint64_t{queue.info().megabits_per_second} * 125000,
            "The line rate in bytes a second, or 0 where the device does not say."),
  };
}

ReadingList Readings::of_traffic(std::size_t rail, std::size_t core) const {
  static const hw::RailCounters no_queue;
  static const node::HandoverCounters no_handovers;
  const Crew::Member& member = crew_.members()[core];
  const hw::Queues& queues = crew_.rails()[rail];
  const hw::RailCounters& queue = core < queues.size() ? queues[core]->counters() : no_queue;
  const std::uint64_t pool = core < queues.size() ? queues[core]->info().fragments : 0;
  const node::HandoverCounters& handovers =
      member.station != nullptr ? member.station->handovers(rail) : no_handovers;
  const dataplane::FrameCounters& frames =
      member.poller.engine().counters(static_cast<dataplane::RailIndex>(rail));
  return {
      total("rx_frames", frames.rx_frames, "Frames received."),
      total("rx_bytes", frames.rx_bytes, "Bytes in the frames received."),
      total("tx_frames", frames.tx_frames, "Frames sent."),
      total("tx_bytes", frames.tx_bytes, "Bytes in the frames sent."),
      total("rdma_rx_bytes", frames.rdma_rx_bytes, "Bulk received by RDMA, outside frames."),
      total("rdma_tx_bytes", frames.rdma_tx_bytes, "Bulk sent by RDMA, outside frames."),
      total("rdma_fallbacks", frames.rdma_fallbacks, "Times that bulk went back from RDMA to frames."),
      total("retransmitted_frames", frames.retransmitted_frames, "Frames whose content was sent again."),
      total("lost_frames", frames.lost_frames, "Frames that were sent and given up for lost."),
      total("probes", frames.probes, "Frames sent because an acknowledgement was overdue."),
      total("congestion_marks", frames.congestion_marks, "Frames that a switch had marked with ECN."),
      total("handed_over_frames", handovers.frames, "Frames passed to or from another core's queue."),
      drops("corrupt", frames.corrupt_frames),
      drops("unauthentic", frames.unauthentic_frames),
      drops("duplicate", frames.duplicate_frames),
      drops("refused", frames.refused_frames),
      drops("stray", frames.stray_frames),
      drops("send_failure", queue.send_failures),
      drops("receive_overflow", queue.receive_drops),
      drops("handover_overflow", handovers.drops),
      level("paths_down", frames.paths_down, "Peers that this rail does not reach now."),
      total("failovers", frames.failovers, "Paths whose traffic moved off this rail."),
      total("rejoins", frames.rejoins, "Paths that came back to this rail."),
      total("port_changes", frames.port_changes, "Paths that moved to another source port."),
      total("mtu_reductions", frames.mtu_reductions, "Paths that met a hop which drops large frames."),
      level("fragments_in_use", queue.fragments_in_use, "Fragments that wait for the device."),
      level("fragments", pool, "Fragments in the pool."),
      durations("round_trip_seconds", frames.round_trip, "From sending a frame until its acknowledgement."),
  };
}

std::vector<UserReadings> Readings::of_users() const {
  std::vector<UserReadings> users;
  for (const UserReading& user : accounts_.users()) {
    users.push_back(
        {user.uid,
         {
             level("clients", user.clients, "A user's endpoints."),
             level("shared_bytes", user.shared_bytes, "Memory that a user has shared."),
             level("buffered_bytes", user.buffered_bytes, "The daemon's memory that a user holds."),
             total("tx_bytes", user.tx_bytes, "Bytes of records and bulk that a user sent."),
             total("rx_bytes", user.rx_bytes, "Bytes of records and bulk that a user received."),
             total("refusals", user.refusals, "Times that a user met one of its limits."),
         }});
  }
  return users;
}

}  // namespace sluice::mgmt
