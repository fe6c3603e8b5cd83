#include "core/backlog.hpp"

#include "core/record.hpp"

namespace sluice {

bool Backlog::send(Carrier& carrier, ChannelId channel, bool more) {
  constexpr std::size_t piece = 1024;
  const std::size_t before = sent_;
  while (sent_ < bytes_.size()) {
    std::size_t size = 0;
    while (sent_ + size < bytes_.size()) {
      const std::size_t next = load<RecordHeader>(&bytes_[sent_ + size]).size;
      if (size != 0 && size + next > piece) break;
      size += next;
    }
    std::byte* const room = carrier.reserve(channel, size);
    if (room == nullptr) break;
    std::memcpy(room, &bytes_[sent_], size);
    more ? carrier.commit_more(channel, size) : carrier.commit(channel, size);
    sent_ += size;
  }
  const bool any = sent_ != before;
  if (sent_ > bytes_.size() / 2) {
    bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<std::ptrdiff_t>(std::exchange(sent_, 0)));
  }
  return any;
}

}  // namespace sluice
