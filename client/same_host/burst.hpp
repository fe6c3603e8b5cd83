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
    return gathering_ ? &gathered_[held_] : room;
  }

  void commit(std::size_t size) {
    if (gathering_) {
      held_ += size;
    } else {
      link_->commit(size, EntryKind::records);
    }
    bytes_ += size;
    if (--countdown_ == 0 || held_ >= bytes_per_entry) review();
  }

  // Publishes what is held. Call it before anything else writes to the link's ring, or the link goes.
  void end() {
    if (link_ == nullptr) return;
    if (held_ != 0) publish();
    link_ = nullptr;
    gathering_ = timed_ = false;
    countdown_ = records_untimed;
  }

 private:
  static constexpr std::uint32_t records_untimed = 2;
  static constexpr std::size_t bytes_per_entry = 4000;

  void review();
  void publish();

  Link* link_ = nullptr;
  bool gathering_ = false;
  bool timed_ = false;
  std::uint32_t countdown_ = records_untimed;  // to the next review
  std::size_t held_ = 0;

  // Since the last review.
  std::uint32_t records_allowed_ = 0;
  std::size_t bytes_ = 0;
  Instant reviewed_{};

  std::array<std::byte, max_record_size> gathered_{};
};

}  // namespace sluice::client::same_host
