// Sends runs of frames with splice(2), so that the kernel neither allocates, clears nor fills a buffer for
// them. That is most of what a large send costs.
#pragma once

#include <array>
#include <deque>
#include <optional>

#include "core/fd.hpp"
#include "hw/pages.hpp"
#include "hw/udp/sender.hpp"

namespace sluice::hw::udp {

class Splicer final : public Lender {
 public:
  // What cannot be spliced goes through `sender`.
  Splicer(Flows& flows, Line& line, std::uint32_t frame_size, Sender& sender)
      : flows_(flows), line_(line), frame_size_(frame_size), sender_(sender) {}

  std::span<Fragment> borrow() override;
  LoanId lend(std::size_t count) override;
  void give_back(LoanId loan, bool arrived) override;

  // Takes memory and a pipe. Otherwise that waits for the first large send, which most endpoints never make.
  void open_ahead() {
    if (prepare()) memory_->populate();
  }

 private:
  static constexpr std::size_t slab_size = 64 << 10;  // one run, and what a pipe holds
  static constexpr std::size_t slab_count = 64;
  static constexpr int tries = 4;  // failures in a row, after which everything is copied

  bool prepare();
  [[nodiscard]] MutableBytes slab(LoanId loan) const;
  bool splice_run(const Fragment& first, std::size_t size);
  bool address(int socket, NetAddress remote) const;

  Flows& flows_;
  Line& line_;
  std::uint32_t frame_size_;
  Sender& sender_;
  std::optional<Pages> memory_;
  Fd pipe_out_;
  Fd pipe_in_;
  int tries_left_ = tries;
  // Oldest first: a slab that a receiver on this host has just read is slow to write.
  std::deque<LoanId> free_;
  std::array<Fragment, Sender::most_frames_per_run> frames_{};
};

}  // namespace sluice::hw::udp
