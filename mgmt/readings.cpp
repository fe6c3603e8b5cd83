#include "mgmt/readings.hpp"

#include "mgmt/accounts.hpp"
#include "mgmt/crew.hpp"

namespace sluice::mgmt {
namespace {

using enum Reading::Kind;

std::vector<Reading> list_rail(const dataplane::FrameCounters& frames, const hw::RailCounters& rail,
                               const node::HandoverCounters& handovers) {
  return {
      {"rx_frames", total, {&frames.rx_frames}, "Frames received."},
      {"rx_bytes", total, {&frames.rx_bytes}, "Bytes in the frames received."},
      {"tx_frames", total, {&frames.tx_frames}, "Frames sent."},
      {"tx_bytes", total, {&frames.tx_bytes}, "Bytes in the frames sent."},
      {"retransmitted_frames", total, {&frames.retransmitted_frames}, "Frames whose content was sent again."},
      {"corrupt_frames", total, {&frames.corrupt_frames}, "Frames with a wrong checksum, version or shape."},
      {"duplicate_frames", total, {&frames.duplicate_frames}, "Frames that had arrived before."},
      {"refused_frames",
       total,
       {&frames.refused_frames},
       "Frames with a chunk that was malformed or could not be held."},
      {"stray_frames", total, {&frames.stray_frames}, "Frames for no known connection."},
      {"send_failures", total, {&rail.send_failures}, "Frames that the driver had to drop."},
      {"receive_drops", total, {&rail.receive_drops}, "Frames that the device or the kernel dropped."},
      {"handed_over_frames", total, {&handovers.frames}, "Frames that one core passed to another."},
      {"handover_drops", total, {&handovers.drops}, "Frames dropped between two cores."},
      {"fragments_in_use", level, {&rail.fragments_in_use}, "Fragments that wait for the device."},
  };
}

std::vector<Reading> list_core(const node::Poller& poller) {
  const dataplane::EngineCounters& engine = poller.engine().counters();
  return {
      {"connections", level, {&engine.connections}, "Connections to other engines."},
      {"channels", level, {&engine.channels}, "Channels between endpoints."},
      {"blocks_in_use", level, {&engine.blocks_in_use}, "Blocks of unacknowledged or undelivered records."},
      {"credit_stalls", total, {&engine.credit_stalls}, "Times that a channel waited for credit."},
      {"connection_failures", total, {&engine.connection_failures}, "Connections that failed."},
      {"sleeps", total, {&poller.counters().sleeps}, "Times that the polling thread slept."},
  };
}

// Adds one core's counters to those of the others.
void merge(std::vector<Reading>& sum, const std::vector<Reading>& part) {
  if (sum.empty()) {
    sum = part;
    return;
  }
  for (std::size_t at = 0; at < part.size(); ++at) sum[at].counters.push_back(part[at].counters.front());
}

}  // namespace

std::uint64_t Reading::value() const {
  std::uint64_t sum = 0;
  for (const Counter* counter : counters) sum += counter->get();
  return sum;
}

Readings::Readings(const Crew& crew, const Accounts& accounts) {
  static const hw::RailCounters no_queue;
  static const node::HandoverCounters no_handovers;
  for (const hw::Queues& queues : crew.rails()) {
    const hw::RailInfo& info = queues.front()->info();
    rails.push_back({info.driver + ':' + info.device, &info, {}});
  }
  for (std::size_t core = 0; core < crew.members().size(); ++core) {
    const Crew::Member& member = crew.members()[core];
    merge(daemon, list_core(member.poller));
    for (std::size_t rail = 0; rail < rails.size(); ++rail) {
      const hw::Queues& queues = crew.rails()[rail];
      merge(rails[rail].readings,
            list_rail(member.poller.engine().counters(static_cast<dataplane::RailIndex>(rail)),
                      core < queues.size() ? queues[core]->counters() : no_queue,
                      member.station != nullptr ? member.station->handovers(rail) : no_handovers));
    }
  }
  const ClientCounters& clients = accounts.counters();
  daemon.insert(
      daemon.begin(),
      {
          {"clients", level, {&clients.clients}, "Endpoints attached."},
          {"attaches", total, {&clients.attaches}, "Endpoints that have attached."},
          {"evictions", total, {&clients.evictions}, "Endpoints detached for breaking the client protocol."},
          {"shared_bytes",
           level,
           {&clients.shared_bytes},
           "Memory that endpoints have allocated and shared."},
      });
}

}  // namespace sluice::mgmt
