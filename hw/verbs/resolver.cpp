#include "hw/verbs/resolver.hpp"

#include "core/threads.hpp"

namespace sluice::hw::verbs {

Resolver::Way::~Way() {
  if (handle) port.drop_reachable(peer);
}

std::shared_ptr<Resolver::Way> Resolver::find(const Location& peer) {
  auto way = std::make_shared<Way>(port_, peer);
  if (!port_.is_roce() || peer == port_.origin().location()) {
    resolve(*way);
    return way;
  }
  try {
    const SignalsBlocked blocked;
    if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
  } catch (const std::system_error&) {
    way->done = true;  // the peer is tried again later
    return way;
  }
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(way);
  asked_.notify_one();
  return way;
}

void Resolver::resolve(Way& way) {
  ibv_ah_attr address = port_.origin().way_to(way.peer);
  way.handle.reset(ibv_create_ah(domain_, &address));
  if (way.handle) port_.hold_reachable(way.peer);
  way.done.store(true, std::memory_order_release);  // pairs with Destination::ready
}

void Resolver::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (asked_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
    const std::weak_ptr<Way> next = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    if (const std::shared_ptr<Way> way = next.lock()) resolve(*way);
    lock.lock();
  }
}

}  // namespace sluice::hw::verbs
