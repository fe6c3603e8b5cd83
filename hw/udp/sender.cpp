#include "hw/udp/sender.hpp"

#include <netinet/udp.h>

#include "core/error.hpp"
#include "core/log.hpp"
#include "hw/system_call.hpp"

namespace sluice::hw::udp {

void Destination::describe(msghdr& header, std::optional<NetAddress> remote, std::uint16_t stride) {
  if (remote) {
    address_ = to_sockaddr(*remote);
    header.msg_name = &address_;
    header.msg_namelen = sizeof address_;
  }
  if (stride == 0) return;
  const cmsghdr note{.cmsg_len = CMSG_LEN(sizeof stride), .cmsg_level = SOL_UDP, .cmsg_type = UDP_SEGMENT};
  store(store(control_.data(), note), stride);
  header.msg_control = control_.data();
  header.msg_controllen = control_.size();
}

Sender::Sender(Flows& flows, Line& line, MutableBytes pool, std::uint32_t frame_size, const RailInfo& rail,
               RailCounters& counters)
    : flows_(flows),
      line_(line),
      rail_(rail),
      counters_(counters),
      failures_(counters.send_failures),
      burst_(runs_per_burst * frames_per_run(frame_size)),
      // A kernel that does not know the option would ignore it in a message, and send one huge frame.
      segmenting_(set_option(flows.socket(0), SOL_UDP, UDP_SEGMENT, 0)) {
  for (std::size_t index = 0; index < burst_; ++index) frames_[index].data = &pool[index * frame_size];
}

void Sender::transmit(std::size_t count) {
  if (count == 0) return;
  next_ = 0;
  end_ = count;
  flush();
}

// Each step returns false when the socket is full, and otherwise has sent or dropped at least one frame, or
// left the line.
void Sender::flush() {
  while (backed_up() && (end_ - next_ == 1 ? send_one() : send_runs())) {
  }
  counters_.fragments_in_use.set(end_ - next_);
}

// A run is frames of one size for one peer and flow, of which the last may be shorter.
std::size_t Sender::run_length(std::size_t first) const {
  const Fragment& head = frames_[first];
  if (!segmenting_ || head.size == 0) return 1;
  const std::size_t limit = std::min(end_ - first, frames_per_run(head.size));
  for (std::size_t length = 1; length < limit; ++length) {
    const Fragment& frame = frames_[first + length];
    if (frame.remote != head.remote || frame.flow != head.flow || frame.size > head.size || frame.size == 0)
      return length;
    if (frame.size < head.size) return length + 1;
  }
  return limit;
}

void Sender::describe_run(std::size_t index, std::size_t first) {
  Run& run = runs_[index];
  run.frames = run_length(first);

  msghdr& header = messages_[index].msg_hdr;
  header = {.msg_iov = &pieces_[first]};
  run.destination.describe(
      header, line_.carries(frames_[first]) ? std::nullopt : std::optional(frames_[first].remote),
      static_cast<std::uint16_t>(run.frames == 1 ? 0 : frames_[first].size));
  const std::byte* piece_end = nullptr;
  for (const Fragment& frame : std::span(frames_).subspan(first, run.frames)) {
    if (frame.data != piece_end) pieces_[first + header.msg_iovlen++] = {frame.data, 0};
    pieces_[first + header.msg_iovlen - 1].iov_len += frame.size;
    piece_end = frame.data + frame.size;
  }
}

bool Sender::send_runs() {
  std::size_t count = 0;
  const std::uint8_t flow = frames_[next_].flow;
  const bool on_line = line_.carries(frames_[next_]);
  for (std::size_t first = next_;
       first < end_ && frames_[first].flow == flow && line_.carries(frames_[first]) == on_line;
       first += runs_[count++].frames) {
    describe_run(count, first);
  }

  // After a partial send, the next call starts at the run that failed and learns why.
  const long sent =
      system_call(SYS_sendmmsg, on_line ? line_.socket() : flows_.socket(flow), messages_.data(), count);
  for (long index = 0; index < sent; ++index) next_ += runs_[index].frames;
  if (sent > 0) return true;

  const int error = static_cast<int>(-sent);
  if (on_line) return leave_line(error);
  const bool may_be_offload = runs_[0].frames > 1 && (error == EIO || error == EINVAL || error == EMSGSIZE);
  return may_be_offload ? retry_unsegmented(error) : give_up(error, runs_[0].frames);
}

bool Sender::send_one() {
  const Fragment& frame = frames_[next_];
  if (line_.carries(frame)) {
    const long sent = system_call(SYS_sendto, line_.socket(), frame.data, std::size_t{frame.size});
    if (sent < 0) return leave_line(static_cast<int>(-sent));
    line_.sent_one();
  } else {
    const sockaddr_in to = to_sockaddr(frame.remote);
    const long sent = system_call(SYS_sendto, flows_.socket(frame.flow), frame.data, std::size_t{frame.size},
                                  0, &to, sizeof to);
    if (sent < 0) return give_up(static_cast<int>(-sent), 1);
  }
  ++next_;
  return true;
}

// The frames stay, and the rail's own socket decides what becomes of them.
bool Sender::leave_line(int error) {
  if (error == EAGAIN || error == EINTR) return false;
  line_.stop_sending();
  return true;
}

// The same errors have other causes, so GSO is only blamed if the frame then goes on its own.
bool Sender::retry_unsegmented(int refusal) {
  const std::uint64_t failures_before = counters_.send_failures.get();
  if (!send_one()) return false;
  if (counters_.send_failures.get() == failures_before) {
    segmenting_ = false;
    log::warn("udp:{} sends frames one by one from now on, because the kernel refused GSO: {}", rail_.device,
              errno_text(refusal));
  }
  return true;
}

// Only a full socket is waited for. Any other refusal may last, and would hold up every other peer; as a
// loss, it slows down just the path that met it.
bool Sender::give_up(int error, std::size_t frames) {
  if (error == EAGAIN || error == EINTR) return false;
  failures_.note(rail_, frames_[next_].remote, error, frames);
  next_ += frames;
  return true;
}

}  // namespace sluice::hw::udp
