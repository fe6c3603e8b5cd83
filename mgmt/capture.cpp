#include "mgmt/capture.hpp"

#include <sys/mman.h>

#include "core/error.hpp"
#include "hw/wrapper.hpp"

namespace sluice::mgmt {
namespace {

using hw::Fragment;
using ipc::CaptureRing;

static_assert(sizeof(CaptureRing::Frame::bytes) >= hw::max_frame_size);

class Tap final : public hw::Wrapper, hw::Lender {
 public:
  Tap(std::unique_ptr<hw::Driver> queue, const std::atomic<CaptureRing*>& outlet)
      : Wrapper(std::move(queue)), outlet_(outlet) {}

  std::span<const Fragment> receive() override {
    const std::span<const Fragment> frames = Wrapper::receive();
    note(frames, false);
    return frames;
  }

  std::span<Fragment> reserve() override { return reserved_ = Wrapper::reserve(); }

  void transmit(std::size_t count) override {
    note(reserved_.first(count), true);
    Wrapper::transmit(count);
  }

  hw::Lender* lender() override {
    lender_ = Wrapper::lender();
    return lender_ == nullptr ? nullptr : this;
  }

 private:
  std::span<Fragment> borrow() override { return borrowed_ = lender_->borrow(); }

  hw::LoanId lend(std::size_t count) override {
    note(borrowed_.first(count), true);
    return lender_->lend(count);
  }

  void give_back(hw::LoanId loan, bool arrived) override { lender_->give_back(loan, arrived); }

  void note(std::span<const Fragment> frames, bool outgoing) {
    CaptureRing* const ring = outlet_.load(std::memory_order_acquire);  // pairs with Capture::start
    if (ring != nullptr && !frames.empty()) [[unlikely]] {
      copy_to(*ring, frames, outgoing);
    }
  }

  [[gnu::noinline]] void copy_to(CaptureRing& ring, std::span<const Fragment> frames, bool outgoing) const {
    const std::uint64_t now = Duration(std::chrono::system_clock::now().time_since_epoch()).count();
    std::uint64_t written = ring.written.load(std::memory_order_relaxed);
    const std::uint64_t read = ring.read.load(std::memory_order_acquire);  // pairs with the reader's release
    for (const Fragment& fragment : frames) {
      if (written - read >= CaptureRing::slots) {
        ring.dropped.fetch_add(1, std::memory_order_relaxed);
        continue;
      }
      CaptureRing::Frame& frame = ring.frames[written++ % CaptureRing::slots];
      const auto size = std::min(fragment.size, hw::max_frame_size);
      frame.unix_nanoseconds = now;
      frame.local = info().address;
      frame.remote = fragment.remote;
      frame.size = size;
      frame.outgoing = outgoing ? 1 : 0;
      copy_bytes(frame.bytes.data(), fragment.data, size);
    }
    ring.written.store(written, std::memory_order_release);  // pairs with the reader's acquire
  }

  const std::atomic<CaptureRing*>& outlet_;
  hw::Lender* lender_ = nullptr;
  std::span<Fragment> reserved_;
  std::span<Fragment> borrowed_;
};

}  // namespace

std::unique_ptr<hw::Driver> Capture::tap(std::unique_ptr<hw::Driver> queue) {
  names_ += fmt::format("{}:{}\n", queue->info().driver, queue->info().device);
  return std::make_unique<Tap>(std::move(queue), outlets_.emplace_back(nullptr));
}

std::string Capture::start() {
  if (running_) fail(Errc::limit_exceeded, "another capture is running; stop that one first");
  if (!segment_) segment_ = ipc::Segment::create("sluice-capture", outlets_.size() * sizeof(CaptureRing));
  auto* ring = reinterpret_cast<CaptureRing*>(segment_.data());
  for (std::atomic<CaptureRing*>& outlet : outlets_) {
    ring->read = ring->written.load();
    ring->dropped = 0;
    outlet.store(ring++, std::memory_order_release);  // pairs with Tap::note
  }
  running_ = true;
  return names_;
}

void Capture::stop() {
  for (std::atomic<CaptureRing*>& outlet : outlets_) {
    // Tenants' data does not linger, and nor does the memory.
    if (CaptureRing* const ring = outlet.exchange(nullptr)) {
      madvise(ring->frames.data(), sizeof ring->frames, MADV_REMOVE);
    }
  }
  running_ = false;
}

}  // namespace sluice::mgmt
