#include "client/same_host/bulk.hpp"

#include <algorithm>

namespace sluice::client::same_host {
namespace {

using Progress = SharedCopy::Progress;

// Below this, two copies through the ring beat the system calls.
constexpr std::size_t min_shared_size = 16 << 10;

// Long enough to hide a system call's cost, and short enough not to hold up records or a cancellation.
constexpr std::size_t max_shared_chunk = 512 << 10;

constexpr std::size_t ring_chunk = 8 << 10;
constexpr std::size_t ring_chunks_per_pass = 8;

// A lone transfer is split between the two sides. Of several, each side takes whole ones, in half the calls.
std::size_t shared_chunk(std::size_t size, std::size_t transfers) {
  return std::min(transfers == 1 ? size / 2 : size, max_shared_chunk);
}

// Sinks that are open together have neighbouring indices, so they seldom want the same slot.
std::uint32_t slot_of(SinkId sink) { return index_of(sink) % copy_slots; }

// Two cores that share no cache exchange lines more slowly than memory does, and processes move.
void write_to_ring(Link& link, std::byte* room, Bytes bytes) {
  constexpr std::uint32_t chunks_between_trials = 32;
  if (link.uncached_chunks != 0) {
    --link.uncached_chunks;
    return link.out.write_uncached(room, bytes);
  }
  const Instant began = Clock::now();
  copy_bytes(room, bytes.data(), bytes.size());
  if (bytes.size() == ring_chunk && ipc::slower_than_memory(ring_chunk, Clock::now() - began)) {
    link.uncached_chunks = chunks_between_trials;
  }
}

}  // namespace

SinkId Bulk::open_sink(Link& link, MutableBytes buffer, Cookie cookie) {
  const auto [id, sink] = sinks_.emplace(&link, buffer, cookie, buffer.size());
  const std::uint32_t slot_bit = 1U << slot_of(id);
  if (buffer.size() >= min_shared_size && (link.slots_in_use & slot_bit) == 0) {
    link.slots_in_use |= slot_bit;
    link.shared_sinks.push_back(id);
    sink.shared =
        SharedCopy::offer(link.own_slots + slot_of(id) * copy_slot_size, ++link.next_generation, id, buffer);
  }
  return id;
}

PushId Bulk::push(Link& link, SinkId sink, std::uint64_t offset, Bytes bytes, Cookie cookie) {
  const auto [id, push] = pushes_.emplace(&link, sink, offset, bytes, cookie);
  if (offset == 0 && bytes.size() >= min_shared_size && link.process.attachable()) {
    push.shared = SharedCopy::start(link.peer_slots + slot_of(sink) * copy_slot_size, sink, bytes);
  }
  if (push.shared) {
    link.shared_pushes.push_back(id);
    link.nudge_peer();
  } else {
    link.ring_pushes.push_back(id);
  }
  return id;
}

void Bulk::unshare(SinkId id, OpenSink& sink) {
  if (!sink.shared) return;
  sink.shared->stop(sink.link->process);
  sink.shared.reset();
  sink.link->slots_in_use &= ~(1U << slot_of(id));
  std::erase(sink.link->shared_sinks, id);
}

void Bulk::unshare(PushId id, Push& push) {
  if (!push.shared) return;
  push.shared->stop(push.link->process);
  push.shared.reset();
  std::erase(push.link->shared_pushes, id);
}

void Bulk::close_sink(SinkId id) {
  if (OpenSink* sink = sinks_.find(id)) {
    unshare(id, *sink);
    sinks_.erase(id);
  }
}

void Bulk::cancel_push(PushId id) {
  if (Push* push = pushes_.find(id)) {
    unshare(id, *push);
    pushes_.erase(id);
  }
}

void Bulk::stop_all(const Link& link) {
  sinks_.for_each([&](SinkId id, const OpenSink& sink) {
    if (sink.link == &link) close_sink(id);
  });
  pushes_.for_each([&](PushId id, const Push& push) {
    if (push.link == &link) cancel_push(id);
  });
}

void Bulk::finish(SinkId id) {
  const Cookie cookie = sinks_[id].cookie;
  close_sink(id);
  listener_.filled(cookie);
}

void Bulk::finish(PushId id) {
  const Cookie cookie = pushes_[id].cookie;
  cancel_push(id);
  listener_.pushed(cookie);
}

bool Bulk::place(const Link& link, Bytes entry) {
  if (entry.size() <= bulk_header_size) return false;
  const auto header = load<BulkHeader>(entry.data());
  const Bytes bytes = entry.subspan(bulk_header_size);
  OpenSink* const sink = sinks_.find(header.sink);
  if (sink == nullptr) return true;
  if (sink->link != &link || bytes.size() > sink->missing ||
      header.offset > sink->buffer.size() - bytes.size()) {
    return false;
  }
  copy_bytes(sink->buffer.data() + header.offset, bytes.data(), bytes.size());
  sink->missing -= bytes.size();
  if (sink->missing == 0) finish(header.sink);
  return true;
}

std::optional<std::size_t> Bulk::advance(Link& link) {
  const std::size_t copied = read_chunk(link) + write_chunk(link);
  const std::optional<std::size_t> ended = reap_sinks(link);
  if (!ended) return std::nullopt;
  return copied + *ended + reap_pushes(link) + feed_ring(link);
}

void Bulk::settle(Link& link) {
  while (reap_sinks(link).value_or(0) + reap_pushes(link) != 0) {
  }
}

bool Bulk::can_help(const OpenSink& sink) {
  return sink.helping && sink.shared->progress() == Progress::claimable;
}

// The receiver starts with the newest transfer and the sender with the oldest, so they meet only once.
std::size_t Bulk::read_chunk(Link& link) {
  const auto newest = std::find_if(link.shared_sinks.rbegin(), link.shared_sinks.rend(),
                                   [&](SinkId id) { return can_help(sinks_[id]); });
  if (newest == link.shared_sinks.rend()) return 0;
  OpenSink& sink = sinks_[*newest];
  const std::size_t chunk = shared_chunk(sink.buffer.size(), link.shared_sinks.size());
  sink.helping = link.process.attachable() && sink.shared->copy_chunk(link.process, chunk);
  link.nudge_peer();
  return 1;
}

std::size_t Bulk::write_chunk(Link& link) {
  const auto oldest = std::find_if(link.shared_pushes.begin(), link.shared_pushes.end(), [&](PushId id) {
    return pushes_[id].shared->progress() == Progress::claimable;
  });
  if (oldest == link.shared_pushes.end()) return 0;
  Push& push = pushes_[*oldest];
  if (!push.shared->copy_chunk(link.process, shared_chunk(push.bytes.size(), link.shared_pushes.size()))) {
    fall_back_to_ring(*oldest, push);
  }
  link.nudge_peer();
  return 1;
}

// Here and in reap_pushes, the listener may change the list. An entry that this makes the loop skip is
// seen by the next pass.
std::optional<std::size_t> Bulk::reap_sinks(Link& link) {
  std::size_t ended = 0;
  for (std::size_t index = 0; index < link.shared_sinks.size();) {
    const SinkId id = link.shared_sinks[index];
    switch (sinks_[id].shared->progress()) {
      case Progress::claimable:
      case Progress::waiting:
        ++index;
        continue;
      case Progress::complete:
        finish(id);
        break;
      case Progress::stopped:  // the sender gave up, or will use the ring
        unshare(id, sinks_[id]);
        break;
      case Progress::replaced:
        return std::nullopt;
    }
    ++ended;
  }
  return ended;
}

std::size_t Bulk::reap_pushes(Link& link) {
  std::size_t ended = 0;
  for (std::size_t index = 0; index < link.shared_pushes.size();) {
    const PushId id = link.shared_pushes[index];
    switch (pushes_[id].shared->progress()) {
      case Progress::claimable:
      case Progress::waiting:
        ++index;
        continue;
      case Progress::complete:
      case Progress::replaced:  // so the sink has filled or closed
        finish(id);
        break;
      case Progress::stopped:  // the sink has closed
        cancel_push(id);
        break;
    }
    ++ended;
  }
  return ended;
}

void Bulk::fall_back_to_ring(PushId id, Push& push) {
  const bool wanted = push.shared->progress() != Progress::stopped && !push.link->process.gone();
  unshare(id, push);
  if (wanted) {
    push.link->ring_pushes.push_back(id);
  } else {
    pushes_.erase(id);
  }
}

// When the ring is full, records and bulk take turns, so that neither starves the other.
std::size_t Bulk::feed_ring(Link& link) {
  std::size_t chunks = 0;
  while (!link.ring_pushes.empty() && chunks < ring_chunks_per_pass) {
    const PushId id = link.ring_pushes.front();
    Push* const push = pushes_.find(id);
    if (push == nullptr) {
      link.ring_pushes.pop_front();
      continue;
    }
    if (link.refused != 0 && !link.bulk_has_turn) return chunks;
    const std::size_t size = std::min(push->bytes.size(), ring_chunk);
    std::byte* const entry = link.out.reserve(bulk_header_size + size);
    link.bulk_has_turn = entry == nullptr;
    if (entry == nullptr) return chunks;
    store(entry, BulkHeader{push->sink, push->offset});
    write_to_ring(link, entry + bulk_header_size, push->bytes.first(size));
    link.commit(bulk_header_size + size, EntryKind::bulk);
    ++chunks;
    push->offset += size;
    push->bytes = push->bytes.subspan(size);
    if (push->bytes.empty()) {
      link.ring_pushes.pop_front();
      finish(id);
    }
  }
  link.bulk_has_turn = false;
  return chunks;
}

bool Bulk::request_wake(Link& link) {
  const auto sink_waits = [&](SinkId id) {
    const Progress progress = sinks_[id].shared->progress();
    return progress == Progress::waiting || (progress == Progress::claimable && !sinks_[id].helping);
  };
  const auto push_waits = [&](PushId id) { return pushes_[id].shared->progress() == Progress::waiting; };
  // Bulk that gives way to a refused record is woken along with it.
  const auto ring_waits = [&] {
    if (link.ring_pushes.empty()) return !link.bulk_has_turn;
    if (link.refused != 0 && !link.bulk_has_turn) return true;
    const Push* const push = pushes_.find(link.ring_pushes.front());
    return push != nullptr &&
           link.out.request_wake(bulk_header_size + std::min(push->bytes.size(), ring_chunk));
  };
  return std::all_of(link.shared_sinks.begin(), link.shared_sinks.end(), sink_waits) &&
         std::all_of(link.shared_pushes.begin(), link.shared_pushes.end(), push_waits) && ring_waits();
}

}  // namespace sluice::client::same_host
