// One process's end of a same-host channel. Used under the endpoint's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "client/same_host/board.hpp"
#include "client/same_host/format.hpp"
#include "client/same_host/peer_process.hpp"
#include "core/slot_table.hpp"

namespace sluice::client::same_host {

struct Link {
  enum class Stage : std::uint8_t {
    must_say_hello,  // opened here, and too many descriptors were in flight
    awaits_hello,    // opened there; it has no rings yet, and the listener has not heard of it
    must_greet,      // opened there, and too many descriptors were in flight
    established,
  };

  // What every record and every poll touches comes first.
  ipc::RingReader in;
  ipc::RingWriter out;
  Tray own_tray;
  ChannelId id{};
  bool polled = false;          // in the route's list; otherwise the peer will mark the board
  bool receiving = false;       // the last pass found an entry
  bool used = false;            // since the last `tend`
  bool has_chores = false;      // there may be bulk, a refused record or a fault to see to
  bool bulk_has_turn = false;   // bulk found the ring full, so records wait for one chunk
  std::uint16_t previewed = 0;  // bytes of the next entry that were delivered from the peer's tray
  std::size_t refused = 0;      // the size of a record that found no room

  // Bulk's lists, oldest first.
  std::vector<SinkId> shared_sinks;
  std::vector<PushId> shared_pushes;
  std::deque<PushId> ring_pushes;  // may hold stale ids
  std::uint32_t slots_in_use = 0;  // a bit for each
  std::uint32_t next_generation = 0;
  std::uint32_t uncached_chunks = 0;  // to write before ordinary stores get another trial

  Stage stage = Stage::awaits_hello;
  bool opened_here = false;
  bool greeted = false;      // by the peer
  bool closed_here = false;  // it lingers only until the peer can be told
  bool delayed = false;      // in the switchboard's list of things to try again
  Errc cause = Errc::ok;     // why it is ending
  EndpointId peer{};
  Hello hello;
  ipc::UnixSocket socket;
  ipc::Segment segment;
  std::byte* own_slots = nullptr;
  std::byte* peer_slots = nullptr;
  Tray peer_tray;
  Board peer_board;
  std::uint32_t peer_bucket = 0;
  PeerProcess process;
  Latch own_latch;
  Latch peer_latch;
  Mappings mappings;
  // The peer's board as found through /proc, for one-sided operations that come before its greeting.
  Board early_board;
  Fd early_file;
  bool out_of_sight = false;  // it was not found, and then regions are never mapped, so that order is kept

  void attach(ipc::Segment memory, const Layout& layout);

  // Whether the listener knows of it.
  [[nodiscard]] bool live() const { return segment && !closed_here; }
  // Whether the peer can find the rings without this process.
  [[nodiscard]] bool introduced() const { return stage != Stage::must_say_hello; }

  void commit(std::size_t size, EntryKind kind) {
    if (out.commit(size, raw(kind))) [[unlikely]] {
      wake_peer();
    }
  }

  // After a change in a copy slot.
  void nudge_peer() {
    if (out.take_wake_request()) wake_peer();
  }

  void wake_peer() const;
};

using Links = SlotTable<ChannelId, Link>;

}  // namespace sluice::client::same_host
