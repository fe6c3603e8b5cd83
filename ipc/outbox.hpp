// The writing end of a ring, for messages that must not be dropped when it is full. One thread at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "ipc/ring.hpp"

namespace sluice::ipc {

// Order is kept: while any message is held back, there is no room to reserve.
class Outbox {
 public:
  struct Held {
    std::uint8_t kind;
    std::vector<std::byte> bytes;
  };

  Outbox(std::byte* memory, const RingShape& shape) : ring_(memory, shape) {}

  [[nodiscard]] std::byte* reserve(std::size_t size) {
    std::byte* const room = held_.empty() ? ring_.reserve(size) : nullptr;
    if (room == nullptr) refused_size_ = size;
    return room;
  }

  template <class Kind>
  void commit(std::size_t size, Kind kind) {
    doorbell_due_ |= ring_.commit(size, raw(kind));
    news_ = true;
  }

  template <class Message>
  void post(const Message& message) {
    if (std::byte* const room = reserve(sizeof message)) {
      store(room, message);
      commit(sizeof message, Message::kind);
    } else {
      hold(raw(Message::kind), std::as_bytes(std::span(&message, 1)));
    }
  }

  // Moves held messages into the ring. Returns how many.
  std::size_t flush() { return held_.empty() ? 0 : flush_held(); }
  [[nodiscard]] std::size_t held() const { return held_.size(); }

  // True once after any commit.
  [[nodiscard]] bool take_news() { return std::exchange(news_, false); }
  // True once after the reader has asked to be woken and there is something for it.
  [[nodiscard]] bool take_doorbell() { return std::exchange(doorbell_due_, false); }

  // If anything has lacked room, asks to be woken when there is some. False if there is already.
  [[nodiscard]] bool prepare_sleep();

  [[nodiscard]] bool reader_waits() const { return ring_.reader_waits(); }
  [[nodiscard]] bool corrupt() const { return ring_.corrupt(); }

  // All that another process needs to carry on: it calls `resume`, and then `hold` for each.
  [[nodiscard]] std::uint64_t position() const { return ring_.position(); }
  [[nodiscard]] const std::deque<Held>& held_messages() const { return held_; }
  void resume(std::uint64_t position) { ring_.resume(position); }
  void hold(std::uint8_t kind, Bytes bytes) { held_.push_back({kind, {bytes.begin(), bytes.end()}}); }

 private:
  std::size_t flush_held();

  RingWriter ring_;
  std::deque<Held> held_;
  std::size_t refused_size_ = 0;
  bool doorbell_due_ = false;
  bool news_ = false;
};

}  // namespace sluice::ipc
