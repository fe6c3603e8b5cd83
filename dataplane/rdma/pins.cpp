#include "dataplane/rdma/pins.hpp"

namespace sluice::dataplane::rdma {
namespace {

std::uintptr_t start_of(Bytes bytes) { return reinterpret_cast<std::uintptr_t>(bytes.data()); }

}  // namespace

std::shared_ptr<void> Pins::promise(Bytes bytes) {
  // Pairs with the exchange in `sweep`.
  std::shared_ptr<void> promise(ended_.get(),
                                [ended = ended_](void*) { ended->store(true, std::memory_order_release); });
  by_start_.emplace(start_of(bytes), Promised{.bytes = bytes, .promise = promise});
  longest_ = std::max(longest_, bytes.size());
  return promise;
}

// Other memory may be where one was that has yet to be swept.
Pins::Promised* Pins::holder_of(Bytes piece) {
  const std::uintptr_t end = start_of(piece) + piece.size();
  for (auto at = by_start_.lower_bound(start_of(piece)); at != by_start_.end() && end - at->first <= longest_;
       ++at) {
    if (end - at->first <= at->second.bytes.size() && !at->second.promise.expired()) return &at->second;
  }
  return nullptr;
}

std::shared_ptr<hw::Pin> Pins::find(hw::Rdma& device, Bytes piece) {
  Promised* const holder = holder_of(piece);
  if (holder == nullptr) return nullptr;
  const std::size_t piece_bytes = device.limits().chunk_bytes;
  const std::size_t stride = pieces_per_block * piece_bytes;
  const std::size_t number = (start_of(piece) - start_of(holder->bytes)) / stride;
  const auto [block, is_new] = holder->blocks.try_emplace({&device, number});
  if (is_new) {
    // Blocks overlap by a piece, so that each piece lies wholly in the one where it starts.
    const Bytes rest = holder->bytes.subspan(number * stride);
    block->second = device.pin(rest.first(std::min(rest.size(), stride + piece_bytes)));
  }
  return block->second;
}

bool Pins::make_room() {
  constexpr std::size_t most_at_once = 8;
  std::size_t made = std::min(leaving_.size(), most_at_once);
  leaving_.resize(leaving_.size() - made);
  for (auto& [start, promised] : by_start_) {
    for (auto& [name, pin] : promised.blocks) {
      if (made == most_at_once) return true;
      if (pin.use_count() != 1) continue;
      pin.reset();
      ++made;
    }
  }
  return made != 0;
}

void Pins::sweep() {
  ended_->exchange(false, std::memory_order_acquire);  // pairs with the end of a promise
  std::erase_if(by_start_, [&](const auto& entry) {
    if (!entry.second.promise.expired()) return false;
    for (const auto& [name, pin] : entry.second.blocks) leaving_.push_back(pin);
    return true;
  });
}

}  // namespace sluice::dataplane::rdma
