#include "tools/sluice/capture.hpp"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "client/daemon/call.hpp"
#include "core/error.hpp"
#include "ipc/segment.hpp"
#include "tools/sluice/daemon_socket.hpp"
#include "tools/sluice/pace.hpp"
#include "tools/sluice/pcapng.hpp"

namespace sluice::tools {
namespace {

using ipc::CaptureRing;

class Recorder {
 public:
  Recorder(const CaptureSettings& settings, const client::DaemonCall::Answer& answer,
           std::optional<Ipv4> peer)
      : file_(settings.file, settings.snap_length), peer_(peer), wanted_(settings.count) {
    const std::vector<std::string> names = absl::StrSplit(answer.text, '\n', absl::SkipEmpty());
    segment_ = ipc::Segment::adopt(answer.descriptor, names.size() * sizeof(CaptureRing));
    rings_ = {reinterpret_cast<CaptureRing*>(segment_.data()), names.size()};
    for (const std::string& name : names) file_.add_interface(name);
    file_.flush();
  }

  [[nodiscard]] bool full() const { return recorded_ == wanted_; }

  // False once it has caught up.
  bool record_some() {
    for (std::size_t turn = 0; turn < rings_.size() * CaptureRing::slots && !full(); ++turn) {
      CaptureRing* const ring = with_oldest_frame();
      if (ring == nullptr) {
        file_.flush();
        return false;
      }
      if (!peer_ || next_of(*ring).remote.ip == *peer_) {
        file_.add_frame(static_cast<std::uint32_t>(ring - rings_.data()), next_of(*ring));
        ++recorded_;
      }
      ring->read.fetch_add(1, std::memory_order_release);  // pairs with the tap's acquire
    }
    return true;
  }

  void finish() {
    std::uint64_t missed = 0;
    for (std::uint32_t index = 0; index < rings_.size(); ++index) {
      const std::uint64_t dropped = rings_[index].dropped;
      file_.add_drops(index, dropped);
      missed += dropped;
    }
    file_.flush();
    fmt::print(stderr, "{} frames recorded, {} missed\n", recorded_, missed);
  }

 private:
  static const CaptureRing::Frame& next_of(const CaptureRing& ring) {
    return ring.frames[ring.read.load(std::memory_order_relaxed) % CaptureRing::slots];
  }

  [[nodiscard]] CaptureRing* with_oldest_frame() const {
    CaptureRing* oldest = nullptr;
    for (CaptureRing& ring : rings_) {
      if (ring.written.load(std::memory_order_acquire) == ring.read)
        continue;  // pairs with the tap's release
      if (oldest == nullptr || next_of(ring).unix_nanoseconds < next_of(*oldest).unix_nanoseconds)
        oldest = &ring;
    }
    return oldest;
  }

  PcapngFile file_;
  ipc::Segment segment_;
  std::span<CaptureRing> rings_;
  std::optional<Ipv4> peer_;
  std::uint64_t wanted_;
  std::uint64_t recorded_ = 0;
};

}  // namespace

void run_capture(const CaptureSettings& settings) {
  std::optional<Ipv4> peer;
  if (!settings.peer.empty()) peer = resolve_host(settings.peer, default_port).ip;
  client::DaemonCall call(daemon_socket(settings.socket));
  Recorder recorder(settings, call.ask({.kind = ipc::Request::Kind::capture}), peer);
  StopSignal::watch();
  fmt::print(stderr, "capturing\n");

  const Instant end = settings.seconds ? Clock::now() + from_seconds(*settings.seconds) : never;
  pollfd daemon{call.descriptor(), POLLIN, 0};  // it says nothing more, so this is its hang-up
  while (!recorder.full() && !StopSignal::raised() && Clock::now() < end && daemon.revents == 0) {
    poll(&daemon, 1, recorder.record_some() ? 0 : 1);
  }
  recorder.record_some();
  recorder.finish();
  if (daemon.revents != 0)
    fail(Errc::daemon_lost, "the daemon stopped or was replaced, so the capture ends there");
}

}  // namespace sluice::tools
