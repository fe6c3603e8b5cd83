#include "client/routes.hpp"

#include "client/daemon/daemon_route.hpp"
#include "client/same_host/same_host_route.hpp"
#include "client/self_route.hpp"

namespace sluice::client {

using matching::Way;
using matching::WayKind;

Routes::Routes(const Settings& settings, matching::Exchange& exchange)
    : ways_(exchange.ways()),
      home_(settings.socket.empty()
                ? node::make_embedded_route(settings.embedded, exchange.inlet(WayKind::engine))
                : attach_to_daemon(settings.socket, exchange.inlet(WayKind::engine),
                                   !settings.embedded.key_file.empty())),
      self_(make_self_route(home_->locator().endpoint, exchange.inlet(WayKind::self))) {
  const auto add = [&](WayKind kind, Route& route) {
    const auto reach = kind == WayKind::engine ? gpu::Reach::network : gpu::Reach::host;
    exchange.add_route(kind, route, &staging_.add(route, exchange.inlet(kind), reach));
  };
  add(WayKind::engine, *home_);
  add(WayKind::self, *self_);
  if (!settings.same_host) return;
  same_host_ = make_same_host_route(home_->locator(), exchange.inlet(WayKind::same_host));
  add(WayKind::same_host, *same_host_);
}

std::size_t Routes::tend() {
  // What a peer said on its old channel is heard before any new one is accepted.
  std::size_t total = poll();
  for (Way& way : ways_) {
    if (way.route == nullptr) continue;
    std::size_t work = way.route->tend();
    work += way.route->poll();
    way.stirred = work != 0 || !way.route->drained();
    total += work;
  }
  return total;
}

Instant Routes::prepare_sleep(std::vector<int>& descriptors) {
  Instant wake = staging_.next_poll();
  for (const Way& way : ways_) {
    if (way.route != nullptr) wake = std::min(wake, way.route->prepare_sleep(descriptors));
  }
  return wake;
}

bool Routes::drained() const { return home_->drained() && (!same_host_ || same_host_->drained()); }

Errc Routes::drain_error() const {
  const Errc error = home_->drain_error();
  return error == Errc::ok && same_host_ ? same_host_->drain_error() : error;
}

}  // namespace sluice::client
