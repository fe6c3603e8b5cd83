#include "hw/udp/splicer.hpp"

#include <fcntl.h>
#include <netinet/udp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::hw::udp {
namespace {

// Below this, two more system calls cost more than the copy.
constexpr std::size_t worth_splicing = 6 << 10;

}  // namespace

MutableBytes Splicer::slab(LoanId loan) const {
  return memory_->bytes().subspan(raw(loan) * slab_size, slab_size);
}

bool Splicer::prepare() {
  if (tries_left_ == 0) return false;
  --tries_left_;
  try {
    if (!memory_) {
      memory_.emplace(slab_count * slab_size, Pages::Kind::transparent);
      for (std::uint32_t index = 0; index < slab_count; ++index) free_.push_back(LoanId{index});
    }
  } catch (const Error&) {
    return false;
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  pipe_out_ = Fd(ends[0]);
  pipe_in_ = Fd(ends[1]);
  return true;
}

std::span<Fragment> Splicer::borrow() {
  if (sender_.backed_up() || !sender_.segmenting() || (!pipe_in_ && !prepare()) || free_.empty()) return {};
  const std::span<Fragment> frames = std::span(frames_).first(Sender::frames_per_run(frame_size_));
  std::byte* next = slab(free_.front()).data();
  for (Fragment& frame : frames) frame.data = std::exchange(next, next + frame_size_);
  return frames;
}

LoanId Splicer::lend(std::size_t count) {
  std::size_t spliced = 0;
  std::size_t size = 0;
  while (spliced < count && size % frame_size_ == 0) size += frames_[spliced++].size;
  if (size < worth_splicing || !splice_run(frames_[0], size)) spliced = 0;

  const std::span<Fragment> copies = sender_.reserve();
  for (std::size_t at = spliced; at < count; ++at) {
    Fragment& copy = copies[at - spliced];
    std::memcpy(copy.data, frames_[at].data, frames_[at].size);
    copy = {copy.data, frames_[at].size, frames_[at].remote, frames_[at].flow};
  }
  sender_.transmit(count - spliced);

  const LoanId loan = free_.front();
  free_.pop_front();
  return loan;
}

// An empty send with MSG_MORE starts a datagram and says where it goes. The splice fills and ends it.
bool Splicer::address(int socket, NetAddress remote) const {
  Destination destination;
  msghdr header{};
  destination.describe(header, remote, static_cast<std::uint16_t>(frame_size_));
  return sendmsg(socket, &header, MSG_MORE) == 0;
}

bool Splicer::splice_run(const Fragment& first, std::size_t size) {
  const bool on_line = line_.carries(first);
  const int socket = on_line ? line_.socket() : flows_.socket(first.flow);
  const iovec piece{first.data, size};
  errno = 0;
  if (vmsplice(pipe_in_.get(), &piece, 1, SPLICE_F_NONBLOCK) == static_cast<ssize_t>(size) &&
      (on_line ? line_.cut_at(frame_size_) : address(socket, first.remote)) &&
      splice(pipe_out_.get(), nullptr, socket, nullptr, size, SPLICE_F_NONBLOCK) ==
          static_cast<ssize_t>(size)) {
    tries_left_ = tries;
    return true;
  }
  const int error = errno;
  log::debug("a run of frames could not be spliced, and is copied: {}", errno_text(error));
  // Nothing may stay behind, to become the start of the next datagram.
  set_option(socket, SOL_UDP, UDP_CORK, 0);
  pipe_in_ = Fd();
  pipe_out_ = Fd();
  if (on_line && error != EAGAIN) line_.stop_sending();
  if (on_line || error == EAGAIN) ++tries_left_;  // splicing is not to blame
  return false;
}

// If the kernel may still hold the pages, it keeps them, and the slab gets new ones.
void Splicer::give_back(LoanId loan, bool arrived) {
  if (arrived || madvise(slab(loan).data(), slab_size, MADV_DONTNEED) == 0) free_.push_back(loan);
}

}  // namespace sluice::hw::udp
