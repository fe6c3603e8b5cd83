// The sending half of the udp driver. The driver's thread owns it.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <optional>

#include "core/bytes.hpp"
#include "hw/driver.hpp"
#include "hw/socket.hpp"
#include "hw/udp/flows.hpp"
#include "hw/udp/line.hpp"

namespace sluice::hw::udp {

// Where a datagram goes, and how the kernel is to cut it up.
class Destination {
 public:
  // `header` then points to this. A stride of 0 is for a single frame, and no `remote` for the line.
  void describe(msghdr& header, std::optional<NetAddress> remote, std::uint16_t stride);

 private:
  sockaddr_in address_;
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(std::uint16_t))> control_;
};

// Fragments lie back to back, so a run of full frames for one peer is one stretch of memory, which the
// kernel takes as a single datagram and cuts up as late as it can (GSO).
class Sender {
  static constexpr std::size_t most_bytes_per_run = 65507;  // what fits an IPv4 packet

  static constexpr std::size_t runs_per_burst = 4;  // more would keep arriving frames waiting

 public:
  static constexpr std::size_t most_frames_per_run = 64;  // the limit before Linux 6.9
  static constexpr std::size_t frames_per_run(std::size_t frame_size) {
    return std::min(most_bytes_per_run / frame_size, most_frames_per_run);
  }

  static constexpr std::size_t pool_size = runs_per_burst * most_bytes_per_run;

  // `rail` is only read to name the rail in the log.
  Sender(Flows& flows, Line& line, MutableBytes pool, std::uint32_t frame_size, const RailInfo& rail,
         RailCounters& counters);

  std::span<Fragment> reserve() { return {frames_.data(), backed_up() ? 0 : burst_}; }
  void transmit(std::size_t count);

  [[nodiscard]] bool backed_up() const { return next_ != end_; }
  [[nodiscard]] bool segmenting() const { return segmenting_; }
  void flush();

 private:
  static constexpr std::size_t most_frames = runs_per_burst * most_frames_per_run;

  struct Run {
    std::size_t frames;
    Destination destination;
  };

  [[nodiscard]] std::size_t run_length(std::size_t first) const;
  void describe_run(std::size_t index, std::size_t first);
  bool send_runs();
  bool send_one();
  bool leave_line(int error);
  bool retry_unsegmented(int refusal);
  bool give_up(int error, std::size_t frames);

  Flows& flows_;
  Line& line_;
  const RailInfo& rail_;
  RailCounters& counters_;
  SendFailures failures_;
  std::size_t burst_;
  bool segmenting_;
  std::size_t next_ = 0;  // frames from here to `end_` have yet to be sent
  std::size_t end_ = 0;
  std::array<Fragment, most_frames> frames_{};
  std::array<iovec, most_frames> pieces_{};
  std::array<Run, most_frames> runs_{};
  std::array<mmsghdr, most_frames> messages_{};
};

}  // namespace sluice::hw::udp
