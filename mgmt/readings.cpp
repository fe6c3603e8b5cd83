#include "mgmt/readings.hpp"

#include "node/poller.hpp"

namespace sluice::mgmt {
namespace {

using enum Reading::Kind;

std::vector<Reading> list_rail(const dataplane::FrameCounters& frames, const hw::RailCounters& rail) {
  return {
      {"rx_frames", total, &frames.rx_frames, "Frames received."},
      {"rx_bytes", total, &frames.rx_bytes, "Bytes in the frames received."},
      {"tx_frames", total, &frames.tx_frames, "Frames sent."},
      {"tx_bytes", total, &frames.tx_bytes, "Bytes in the frames sent."},
      {"retransmitted_frames", total, &frames.retransmitted_frames, "Frames whose content was sent again."},
      {"corrupt_frames", total, &frames.corrupt_frames, "Frames with a wrong checksum, version or shape."},
      {"duplicate_frames", total, &frames.duplicate_frames, "Frames that had arrived before."},
      {"refused_frames", total, &frames.refused_frames,
       "Frames with a chunk that was malformed or could not be held."},
      {"stray_frames", total, &frames.stray_frames, "Frames for no known connection."},
      {"send_failures", total, &rail.send_failures, "Frames that the driver had to drop."},
      {"receive_drops", total, &rail.receive_drops, "Frames that the device or the kernel dropped."},
      {"fragments_in_use", level, &rail.fragments_in_use, "Fragments that wait for the device."},
  };
}

}  // namespace

Readings::Readings(const node::Poller& poller, std::span<hw::Driver* const> drivers,
                   const ClientCounters& clients) {
  const dataplane::EngineCounters& engine = poller.engine().counters();
  daemon = {
      {"clients", level, &clients.clients, "Endpoints attached."},
      {"attaches", total, &clients.attaches, "Endpoints that have attached."},
      {"evictions", total, &clients.evictions, "Endpoints detached for breaking the client protocol."},
      {"shared_bytes", level, &clients.shared_bytes, "Memory that endpoints have allocated and shared."},
      {"connections", level, &engine.connections, "Connections to other engines."},
      {"channels", level, &engine.channels, "Channels between endpoints."},
      {"blocks_in_use", level, &engine.blocks_in_use, "Blocks of unacknowledged or undelivered records."},
      {"credit_stalls", total, &engine.credit_stalls, "Times that a channel waited for credit."},
      {"connection_failures", total, &engine.connection_failures, "Connections that failed."},
      {"sleeps", total, &poller.sleeps(), "Times that the polling thread slept."},
  };
  for (const hw::Driver* driver : drivers) {
    const hw::RailInfo& info = driver->info();
    const auto index = static_cast<dataplane::RailIndex>(rails.size());
    rails.push_back({info.driver + ':' + info.device, &info,
                     list_rail(poller.engine().counters(index), driver->counters())});
  }
}

}  // namespace sluice::mgmt
