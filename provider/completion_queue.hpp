// A completion queue: successes and errors in one list, in the order that they happened. Reading it is
// what drives its endpoints. Used under the domain's lock.
#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "provider/domain.hpp"
#include "provider/waitable.hpp"

namespace sluice::provider {

struct Entry {
  fi_cq_tagged_entry fields;  // every other format is a prefix of this one
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  int error = 0;  // a positive FI_E* number
  Errc cause = Errc::ok;
  std::size_t overflow = 0;  // the bytes that truncation cut off
};

class CompletionQueue final : public DomainObject<fid_cq>, public Waitable {
 public:
  static int open(Domain& domain, fi_cq_attr* attributes, fid_cq** handle, void* context);

  CompletionQueue(Domain& domain, const fi_cq_attr& attributes, const fi_ops_cq& format_ops, void* context);

  [[nodiscard]] bool has_news() const override { return !empty(); }

  // Only new operations are held back by this. Those under way always find room.
  [[nodiscard]] bool full() const { return tail_ - head_ >= std::ptrdiff_t{queue_limit}; }

  // The new last entry, for the caller to overwrite.
  [[nodiscard]] Entry& push() {
    if (tail_ == entries_.end()) [[unlikely]]
      make_room();
    wake();
    return *tail_++;
  }

  template <class Format>
  ssize_t read(void* buffer, std::size_t count, fi_addr_t* sources);
  template <class Format>
  ssize_t wait_and_read(void* buffer, std::size_t count, fi_addr_t* sources, const void* condition,
                        int timeout);
  ssize_t read_error(fi_cq_err_entry* entry, std::uint64_t flags);
  int signal();  // needs no lock

 private:
  [[nodiscard]] bool empty() const { return head_ == tail_; }
  template <class Format>
  ssize_t take(void* buffer, std::size_t count, fi_addr_t* sources);
  void make_room();

  std::vector<Entry> entries_;
  std::vector<Entry>::iterator head_ = entries_.begin();
  std::vector<Entry>::iterator tail_ = head_;
  bool just_polled_ = false;  // the last read polled, and found something
  std::atomic<bool> signalled_{false};
  std::uint32_t api_version_;
};

}  // namespace sluice::provider
