// Records that found no room in their channel. They leave whole, so that others may write to it in between.
#pragma once

#include <cstddef>
#include <vector>

#include "core/carrier.hpp"

namespace sluice {

class Backlog {
 public:
  [[nodiscard]] bool empty() const { return bytes_.empty(); }
  [[nodiscard]] std::size_t size() const { return bytes_.size() - sent_; }

  // Room for one more record.
  std::byte* append(std::size_t size) {
    bytes_.resize(bytes_.size() + size);
    return &bytes_[bytes_.size() - size];
  }

  // Sends as many as there is room for. False if that was none. With `more`, as Carrier::commit_more.
  bool send(Carrier& carrier, ChannelId channel, bool more = false);

  [[nodiscard]] Bytes unsent() const { return Bytes(bytes_).subspan(sent_); }

 private:
  std::vector<std::byte> bytes_;
  std::size_t sent_ = 0;
};

}  // namespace sluice
