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

  void commit(std::size_t size) {
    if (gathering_) {
      held_ += size;
      if (!spilled_) link_->own_tray.label(link_->out, held_);
    } else {
      link_->commit(size, EntryKind::records);
    }
    bytes_ += size;
    // A reader that waits to be woken does not look into the tray.
    if (--countdown_ == 0 || spilled_ || link_->out.reader_waits()) review();
  }

  // Publishes what is held. Call it before anything else writes to the link's ring, or the link goes.
  void end() {
    if (link_ == nullptr) return;
    if (held_ != 0) publish();
    link_ = nullptr;
    gathering_ = timed_ = spilled_ = false;
    countdown_ = records_untimed;
  }

 private:
  static constexpr std::uint32_t records_untimed = 2;

  std::byte* spill();
  void review();
  void publish();

  Link* link_ = nullptr;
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
