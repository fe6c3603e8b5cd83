#include "tools/sluice/perf/exchange.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "tools/sluice/perf/stop.hpp"

namespace sluice::perf {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t page = 4096;

// Far longer than any round trip, so that only a stalled test ever sleeps.
constexpr std::uint32_t polls_before_sleep = 1 << 18;

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

Memory allocate_ordinary(std::size_t size) {
  auto* bytes = static_cast<std::byte*>(std::aligned_alloc(page, size));
  if (bytes == nullptr) {
    throw Error(Errc::limit_exceeded,
                fmt::format("cannot allocate {} bytes; lower --size or --window", size));
  }
  return {std::shared_ptr<std::byte>(bytes, std::free), size};
}

}  // namespace

void lost(Errc cause) { throw Error(cause, fmt::format("the test was cut short: {}", describe(cause))); }

void send_small(Endpoint& endpoint, Peer peer, Tag tag, ConstBuffer message, const SendOptions& options) {
  for (;;) {
    const Errc error = endpoint.try_send(peer, tag, message, options);
    if (error == Errc::ok) return;
    if (error != Errc::would_block) lost(error);
    StopSignal::heed();
    endpoint.poll();
  }
}

Status await(Request request, const std::function<void()>& chore) {
  while (!request.wait_until(after(chore ? nap / 20 : nap))) {
    StopSignal::heed();
    if (chore) chore();
  }
  const Status status = request.wait();
  if (!status.ok()) lost(status.error);
  return status;
}

Exchange::Exchange(const Link& link, const Plan& plan, std::size_t slots)
    : endpoint_(link.endpoint),
      peer_(link.peer),
      chore_(link.chore),
      paced_(plan.load != 0),
      size_(plan.size),
      verify_(plan.verify != 0),
      pattern_(plan.seed) {
  const std::size_t stride = round_up(size_, std::min(std::bit_ceil(size_), cache_line));
  const std::size_t bytes = round_up(std::max<std::size_t>(stride * slots, 1), page);
  memory_ = plan.ordinary_memory != 0 ? allocate_ordinary(bytes) : endpoint_.allocate(bytes);
  // Page faults are not part of the test.
  std::fill_n(memory_.data(), bytes, std::byte{0xa5});
  slots_.reserve(slots);
  for (std::size_t index = 0; index < slots; ++index)
    slots_.emplace_back(memory_.data() + index * stride, size_);
  first_slot_ = slots_.front();
}

Exchange::~Exchange() {
  endpoint_.disconnect(peer_);
  while (posted_ != 0) account(endpoint_.wait(completions_));
}

std::span<const Completion> Exchange::collect() {
  StopSignal::heed();
  const bool stalled = empty_polls_ == polls_before_sleep && !paced_;
  if ((++polls_ == 0 || stalled) && chore_) chore_();
  const std::size_t count = stalled ? endpoint_.wait(completions_, after(nap)) : endpoint_.poll(completions_);
  empty_polls_ = count != 0 ? 0 : std::min(empty_polls_ + 1, polls_before_sleep);
  return account(count);
}

std::span<const Completion> Exchange::account(std::size_t completed) {
  const std::span<const Completion> batch(completions_.data(), completed);
  posted_ -= std::count_if(batch.begin(), batch.end(), [](const Completion& completion) {
    return completion.kind != Completion::Kind::departure;
  });
  return batch;
}

}  // namespace sluice::perf
