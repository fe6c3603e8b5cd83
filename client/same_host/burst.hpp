// Gathers records that follow each other closely on one link into one ring entry, since taking a cache
// line from the reader costs more than making a record. Used under the endpoint's lock.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "client/same_host/link.hpp"
#include "core/time.hpp"

namespace sluice::client::same_host {

class Burst {
 public:
  // Room beside the channel's other records, if those are being gathered. If null, ask `reserve`.
  std::byte* join(ChannelId channel, std::size_t size) {
    if (channel != joinable_ || held_ + size > Tray::capacity) return nullptr;
    spilled_ = false;
    return link_->own_tray.records() + held_;
  }

  // As in Route.
  std::byte* reserve(Link& link, std::size_t size) {
    if (&link != link_ || held_ + size > max_record_size) {
      end();
      link_ = &link;
    }
    std::byte* const room = link.out.reserve(held_ + size);
    if (room == nullptr) [[unlikely]] {
      end();
      return nullptr;
    }
    if (!gathering_) return room;
    spilled_ = held_ + size > Tray::capacity;
    return spilled_ ? spill() : link.own_tray.records() + held_;
  }

  // Which of the next two commits a record.
  [[nodiscard]] bool gathering() const { return gathering_; }
  void hold(std::size_t size) {
    held_ += size;
    if (!spilled_) link_->own_tray.label(link_->out, held_);
    count(size);
  }
  void send(std::size_t size) {
    link_->commit(size, EntryKind::records);
    count(size);
  }

  [[nodiscard]] bool open() const { return link_ != nullptr; }
  // Publishes what is held. Call it before anything else writes to the link's ring, or the link goes.
  void end() {
    if (link_ == nullptr) return;
    if (held_ != 0) publish();
    link_ = nullptr;
    joinable_ = {};
    gathering_ = timed_ = spilled_ = false;
    countdown_ = records_untimed;
  }

 private:
  static constexpr std::uint32_t records_untimed = 2;

  void count(std::size_t size) {
    bytes_ += size;
    // A reader that waits to be woken does not look into the tray.
    if (--countdown_ == 0 || spilled_ || link_->out.reader_waits()) review();
  }

  std::byte* spill();
  void review();
  void publish();

  Link* link_ = nullptr;
  ChannelId joinable_{};  // its channel, while gathering with room in the ring for a full tray
  bool gathering_ = false;
  bool timed_ = false;
  bool spilled_ = false;  // the entry has outgrown the tray, and leaves with its next record
  std::uint32_t countdown_ = records_untimed;  // to the next review
  std::size_t held_ = 0;

  // Since the last review.
  std::uint32_t records_allowed_ = 0;
  std::size_t bytes_ = 0;
  Instant reviewed_{};

  std::array<std::byte, max_record_size> overflow_{};
};

}  // namespace sluice::client::same_host
