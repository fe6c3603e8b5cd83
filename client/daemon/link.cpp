#include "client/daemon/link.hpp"

#include <poll.h>
#include <sched.h>

namespace sluice::client {
namespace {

namespace segment = ipc::client_segment;

// A polling daemon answers within a few turns. One that does not is asleep or stopped.
constexpr int yields_before_napping = 64;
constexpr Duration longest_nap = std::chrono::milliseconds(10);

}  // namespace

DaemonLink::DaemonLink(const std::string& socket)
    : segment_(ipc::Segment::create("sluice-client", segment::size)),
      commands_(segment_.data() + segment::commands, segment::ring),
      events_(segment_.data() + segment::events, segment::ring),
      call_(socket) {
  const int descriptor = segment_.descriptor();
  DaemonCall::Answer answer = call_.ask({.kind = ipc::Request::Kind::attach}, std::span(&descriptor, 1));
  segment_.close_descriptor();
  doorbell_ = ipc::UnixSocket(std::move(answer.descriptor));
  locator_ = answer.reply.locator;
  encrypted_ = answer.reply.encrypts != 0;
  first_driver_ = std::move(answer.text);
}

std::byte* DaemonLink::begin_batch(ChannelId channel, ipc::ChannelName name, std::size_t limit) {
  batch_ = commands_.reserve(sizeof name + limit);
  if (batch_ == nullptr) return nullptr;
  batch_channel_ = channel;
  batch_size_ = sizeof name;
  batch_limit_ = sizeof name + limit;
  batch_word_ = std::bit_cast<std::uint64_t>(ipc::OpenBatch{
      .size = 0,
      .offset = static_cast<std::uint32_t>(batch_ - segment_.data()) & ipc::OpenBatch::field_mask,
      .serial = commands_written_ & ipc::OpenBatch::field_mask});
  return store(batch_, name);
}

bool DaemonLink::publish_open_batch() {
  batch_channel_ = {};
  if (batch_size_ == sizeof(ipc::ChannelName)) return false;
  commands_.commit(batch_size_, ipc::command::Kind::records);
  ++commands_written_;
  // Only after the commit, so that a kill in between loses nothing.
  ipc::shared_word(segment_.data() + segment::open_batch).store(0, std::memory_order_release);
  ring_if_due();
  return true;
}

// The doorbell is left ringing, since another thread may be asleep on it.
template <class Condition>
void DaemonLink::wait_for(Condition condition, Instant limit) {
  Duration nap = std::chrono::microseconds(20);
  for (int turn = 0; !lost_ && !condition() && Clock::now() < limit; ++turn) {
    flush();
    if (turn < yields_before_napping) {
      sched_yield();
      continue;
    }
    pollfd hang_up{doorbell_.descriptor(), POLLRDHUP, 0};
    const timespec length = to_timespec(nap);
    lost_ = ppoll(&hang_up, 1, &length, nullptr) > 0;
    nap = std::min(2 * nap, longest_nap);
  }
}

void DaemonLink::fence(Instant limit) {
  post(ipc::command::Fence{++fences_});
  const auto passed = ipc::shared_word(segment_.data() + segment::fence_passed);
  // Pairs with the release in RingPort::run.
  wait_for([&] { return passed.load(std::memory_order_acquire) == fences_; }, limit);
}

void DaemonLink::leave(Instant limit) {
  post(ipc::command::Leave{});
  wait_for([] { return false; }, limit);
}

void DaemonLink::tend() {
  if (lost_) return;
  // A stray write of this process's own. The daemon may not have seen it, and must let go first.
  if (events_.corrupt() || commands_.corrupt()) call_.hang_up();
  lost_ = !doorbell_.clear_doorbell();
}

bool DaemonLink::prepare_sleep(std::vector<int>& descriptors) {
  flush();
  // A socket that has hung up is readable for ever.
  if (lost_) return true;
  descriptors.push_back(doorbell_.descriptor());
  return commands_.prepare_sleep() && events_.request_wake();
}

}  // namespace sluice::client
