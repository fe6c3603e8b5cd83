#include "tests/simulator/bare_engine.hpp"

namespace sluice::test {

BareEngine::BareEngine(Network& network, Ipv4 ip, const NodeSettings& settings)
    : network_(network),
      rails_(make_rails(network, ip, settings.rails)),
      config_(seeded(network, settings.engine)),
      engine_(config_, drivers()),
      handshaker_(config_, drivers()) {}

BareEngine::~BareEngine() {
  engine_.shut_down();
  negotiate();
}

std::vector<hw::Driver*> BareEngine::drivers() const {
  std::vector<hw::Driver*> drivers(rails_.size());
  std::ranges::transform(rails_, drivers.begin(), [](const auto& rail) { return rail.get(); });
  return drivers;
}

dataplane::PortId BareEngine::attach(ChannelListener& listener) {
  Secret secret{};
  store(secret.data(), draw_id(network_));
  return engine_.attach(EndpointId{draw_id(network_)}, secret, listener);
}

bool BareEngine::send(ChannelId channel, std::size_t size) {
  std::byte* const record = engine_.reserve(channel, size);
  if (record == nullptr) return false;
  std::fill_n(record, size, std::byte{});
  engine_.commit(channel, size);
  return true;
}

std::size_t BareEngine::negotiate() {
  std::size_t work = 0;
  while (!engine_.questions().empty() || !handshaker_.decisions().empty()) {
    for (const auto& question : std::exchange(engine_.questions(), {}))
      handshaker_.handle(question, Network::now());
    for (const auto& decision : std::exchange(handshaker_.decisions(), {}))
      engine_.apply(decision, Network::now());
    ++work;
  }
  return work;
}

Instant BareEngine::step() {
  const Instant now = Network::now();
  const Instant began = timed ? Clock::now() : Instant{};
  if (now >= handshaker_.next_deadline()) handshaker_.expire(now);
  std::size_t work = engine_.poll(now);
  work += negotiate();
  if (timed && work != 0) spent += Clock::now() - began;
  descriptors_.clear();
  return work != 0 ? now : std::min(engine_.prepare_sleep(now, descriptors_), handshaker_.next_deadline());
}

}  // namespace sluice::test
