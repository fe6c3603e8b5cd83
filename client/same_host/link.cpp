#include "client/same_host/link.hpp"

namespace sluice::client::same_host {

void Link::attach(ipc::Segment memory, const Layout& layout) {
  segment = std::move(memory);
  std::byte* const own = segment.data() + (opened_here ? 0 : layout.half());
  std::byte* const theirs = segment.data() + (opened_here ? layout.half() : 0);
  out = ipc::RingWriter(own, layout.ring);
  in = ipc::RingReader(theirs, layout.ring);
  own_slots = own + layout.ring.footprint();
  peer_slots = theirs + layout.ring.footprint();
  own_tray = Tray(own + layout.tray());
  peer_tray = Tray(theirs + layout.tray());
  own_latch = Latch(own + layout.latch());
  peer_latch = Latch(theirs + layout.latch());
  process.watch(socket);
}

void Link::wake_peer() const {
  if (!peer_board || peer_board.mark(peer_bucket)) socket.ring_doorbell();
}

}  // namespace sluice::client::same_host
