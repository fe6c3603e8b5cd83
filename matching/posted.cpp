#include "matching/posted.hpp"

#include <algorithm>

namespace sluice::matching {

Posting& PostedQueue::index_oldest() {
  Posting& posting = *fresh_.front();
  posting.unlink();
  if (uses_[recent_].shape != posting.shape()) recent_ = adopt(posting.shape());
  ++uses_[recent_].postings;
  ++indexed_;
  posting.indexed = true;
  posting.number = next_number_++;
  queues_.push(posting, {posting.key.tag, posting.key.scope | recent_ << Shape::number_shift});
  return posting;
}

std::size_t PostedQueue::adopt(const Shape& shape) {
  while (uses_.size() > 1 && uses_.back().postings == 0) uses_.pop_back();
  auto use = std::find_if(uses_.begin(), uses_.end(), [&](const Use& it) { return it.shape == shape; });
  if (use == uses_.end())
    use = std::find_if(uses_.begin(), use, [](const Use& it) { return it.postings == 0; });
  if (use == uses_.end()) use = uses_.emplace(use);
  use->shape = shape;
  return static_cast<std::size_t>(use - uses_.begin());
}

}  // namespace sluice::matching
