#include "node/junction.hpp"

#include <algorithm>

#include "dataplane/wire/frame.hpp"

namespace sluice::node {
namespace {

constexpr std::size_t burst_frames = 32;

}  // namespace

Junction::Junction(const hw::RailInfo& info, Wiring wiring) : wiring_(std::move(wiring)) {
  info_ = info;
  if (wiring_.queue != nullptr) return;
  scratch_.resize(burst_frames * info.frame_size);
  for (std::size_t at = 0; at < scratch_.size(); at += info.frame_size) reserved_.push_back({&scratch_[at]});
}

// A frame for an engine that does not exist stays where it is, to be counted and refused.
EngineIndex Junction::owner_of(const hw::Fragment& frame) const {
  const EngineIndex named = dataplane::destination_engine({frame.data, frame.size});
  return named < wiring_.to_cores.size() ? named : wiring_.core;
}

std::span<const hw::Fragment> Junction::receive() {
  received_.clear();
  if (wiring_.queue != nullptr) {
    send_for_others();
    const std::span<const hw::Fragment> burst = wiring_.queue->receive();
    for (const hw::Fragment& frame : burst) {
      if (const EngineIndex owner = owner_of(frame); owner == wiring_.core) {
        received_.push_back(frame);
      } else {
        pass_on(wiring_.to_cores[owner], frame);
      }
    }
    if (received_.size() != burst.size()) publish();
  }
  for (FrameRing* const ring : wiring_.arrivals) {
    ring->release();
    for (std::size_t count = 0; count < 2 * burst_frames && !ring->empty(); ++count) {
      received_.push_back(ring->take());
    }
  }
  return received_;
}

void Junction::send_for_others() {
  jammed_ = false;
  for (FrameRing* const ring : wiring_.departures) {
    if (ring->empty()) continue;
    const std::span<hw::Fragment> room = wiring_.queue->reserve();
    jammed_ = room.empty();
    std::size_t count = 0;
    for (; count < room.size() && !ring->empty(); ++count) {
      const hw::Fragment frame = ring->take();
      std::byte* const data = std::exchange(room[count], frame).data;
      room[count].data = data;
      copy_bytes(data, frame.data, frame.size);
    }
    ring->release();
    if (count != 0) wiring_.queue->transmit(count);
    work_ += count;
  }
}

std::span<hw::Fragment> Junction::reserve() {
  if (wiring_.queue != nullptr) return wiring_.queue->reserve();
  // Between cores there is no one lane to ask, but each connection's window fits in its own.
  if (wiring_.to_device.ring == nullptr) return reserved_;
  return std::span(reserved_).first(wiring_.to_device.ring->room(info_.frame_size, reserved_.size()));
}

void Junction::transmit(std::size_t count) {
  if (wiring_.queue != nullptr) return wiring_.queue->transmit(count);
  for (const hw::Fragment& frame : std::span(reserved_).first(count)) {
    pass_on(wiring_.to_device.ring != nullptr ? wiring_.to_device : wiring_.to_cores[owner_of(frame)], frame);
  }
  publish();
}

void Junction::pass_on(const Lane& lane, const hw::Fragment& frame) {
  (lane.ring->push(frame) ? handovers_.frames : handovers_.drops).add();
  ++work_;
}

void Junction::publish() {
  for (const Lane& lane : wiring_.to_cores) {
    if (lane.ring != nullptr && lane.ring->publish()) lane.reader->ring();
  }
  if (const Lane& lane = wiring_.to_device; lane.ring != nullptr && lane.ring->publish()) lane.reader->ring();
}

int Junction::wait_descriptor() {
  if (jammed_) return -1;  // no descriptor tells of room
  return wiring_.queue != nullptr ? wiring_.queue->wait_descriptor() : wiring_.bell->signal.descriptor();
}

bool Junction::idle() const {
  const auto empty = [](FrameRing* ring) { return ring->empty(); };
  return std::ranges::all_of(wiring_.arrivals, empty) &&
         (jammed_ || std::ranges::all_of(wiring_.departures, empty));
}

}  // namespace sluice::node
