// Clients' ports as images, and back.
#include "node/port_image.hpp"

#include "node/roster.hpp"

namespace sluice::node {
namespace {

// Leads the engine from the old process's ports and addresses to this one's.
class Successors final : public dataplane::Heirs {
 public:
  void add(RingPort& port, const PortImage& image) {
    const auto [heir, added] = heirs_.try_emplace(image.port, Heir{&port});
    require_intact(added);
    for (const image::Region& region : image.regions) {
      heir->second.by_old_address[region.place.address] = port.bytes_in(region.id);
    }
  }

  RingPort& listener(dataplane::PortId port) override { return *heir_of(port).port; }

  MutableBytes memory(dataplane::PortId port, const OldPlace& old) override {
    const auto& regions = heir_of(port).by_old_address;
    const auto region = regions.lower_bound(old.address);
    require_intact(region != regions.end());
    const std::uint64_t offset = old.address - region->first;
    require_intact(old.size != 0 && offset <= region->second.size() &&
                   old.size <= region->second.size() - offset);
    return region->second.subspan(offset, old.size);
  }

 private:
  struct Heir {
    RingPort* port;
    std::map<std::uint64_t, MutableBytes, std::greater<>> by_old_address;
  };

  const Heir& heir_of(dataplane::PortId port) const {
    const auto found = heirs_.find(port);
    require_intact(found != heirs_.end());
    return found->second;
  }

  absl::flat_hash_map<dataplane::PortId, Heir> heirs_;
};

// The ports and the engine must agree on who is attached, and on which channels each has.
void cross_check(const PollerImage& image, Successors& successors) {
  std::size_t bound = 0;
  for (const PortImage& port : image.ports) {
    for (const image::Channel& channel : port.channels) bound += channel.id == ChannelId{} ? 0 : 1;
  }
  for (const dataplane::image::Channel& channel : image.engine.channels) {
    if (channel.closing()) continue;
    require_intact(successors.listener(channel.port).is_bound(channel.id));
    --bound;
  }
  const auto attached = std::ranges::count(image.engine.ports, true, &dataplane::image::Port::attached);
  require_intact(bound == 0 && std::cmp_equal(attached, image.ports.size()));
}

}  // namespace

PollerImage Roster::save() const {
  PollerImage image{.engine = engine_.save(), .attempts = attempts_.save()};
  for (const Seat& seat : seats_) image.ports.push_back(seat.port->save());
  for (const auto& [port, charge] : departed_) image.departed.push_back({port, charge.uid(), charge.get()});
  return image;
}

void Roster::restore(const PollerImage& image, const Tenants& tenants, const Users& users, Instant now) {
  Successors successors;
  for (const PortImage& old : image.ports) {
    const auto tenant = tenants.find(old.client);
    require_intact(tenant != tenants.end() && !seat_of_.contains(old.client));
    const order::Attach& attachment = tenant->second.attachment;
    if (!doorbells_.add(attachment.doorbell->descriptor(), raw(old.client)))
      fail_system("watch a client's doorbell");
    RingPort& port =
        add_seat(std::make_unique<RingPort>(engine_, attachment, reports_, attempts_, stirred_, old.port));
    for (const auto& [region, bytes] : tenant->second.regions) port.add_region(region, bytes);
    port.restore(old);
    successors.add(port, old);
  }
  engine_.restore(image.engine, successors, now);
  cross_check(image, successors);
  busy_ = seats_.size();
  for (const image::Departed& old : image.departed)
    departed_.emplace_back(Departed{old.port, Charge(users(old.uid))}).charge.set(old.bytes);
  attempts_.restore(image.attempts, users);
}

PortImage RingPort::save() const {
  PortImage image{.client = client_.client,
                  .port = port_,
                  .command_position = commands_.position(),
                  .commands_read = commands_read_,
                  .batch_read = batch_read_,
                  .event_position = events_.position(),
                  .questions = questions_.get()};
  for (const ipc::Outbox::Held& event : events_.held_messages())
    image.events.push_back({event.kind, to_blob(event.bytes)});
  transfers_.save(image);
  channels_.save(image);
  memory_.save(image);
  return image;
}

void RingPort::restore(const PortImage& image) {
  require_intact(image.command_position % cache_line == 0 && image.event_position % cache_line == 0);
  commands_.resume(image.command_position);
  commands_read_ = image.commands_read;
  batch_read_ = image.batch_read;
  questions_.set(image.questions);
  events_.resume(image.event_position);
  for (const image::Event& event : image.events) {
    require_intact(event.bytes.size() <= max_record_size);
    events_.hold(event.kind, from_blob(event.bytes));
  }
  refused_delivery_ = true;  // which costs nothing if the engine holds no bytes
  transfers_.restore(image);
  channels_.restore(image);
  memory_.restore(image);
}

void PortTransfers::save(PortImage& image) const {
  for (const auto& [id, region] : regions_) image.regions.push_back({id, OldPlace::of(region.bytes)});
  transfers_.for_each([&](Slot, const Transfer& transfer) {
    image.transfers.push_back(
        {transfer.name, transfer.channel, transfer.region, transfer.sink, transfer.push, transfer.size});
  });
}

void PortTransfers::restore(const PortImage& image) {
  for (const image::Transfer& old : image.transfers) {
    require_intact(!hold(old.region, 0, old.size).empty() && !by_name_.contains(old.name));
    add({old.name, old.channel, old.region, old.sink, old.push, old.size});
  }
}

void PortChannels::save(PortImage& image) const {
  image.next_serial = next_serial_;
  image.channels.reserve(by_name_.size());
  for (const auto& [name, channel] : by_name_) {
    image.channels.push_back({name, channel.id, channel.unacknowledged, channel.unreported, channel.own_bytes,
                              channel.closing, channel.loss, channel.announced, channel.routed,
                              channel.failed, channel.sieve.passing(), to_blob(channel.sieve.partial())});
  }
}

void PortChannels::restore(const PortImage& image) {
  next_serial_ = image.next_serial;
  for (const image::Channel& old : image.channels) {
    require_intact(!by_name_.contains(old.name) && !is_bound(old.id) &&
                   old.partial.size() <= max_record_size);
    Channel& channel = add(old.name, old.id);
    channel = {.name = old.name,
               .id = old.id,
               .unacknowledged = old.unacknowledged,
               .unreported = old.unreported,
               .closing = old.closing,
               .loss = old.loss,
               .announced = old.announced,
               .routed = old.routed,
               .failed = old.failed,
               .own_bytes = old.own_bytes,
               .sieve = Sieve(old.passing, from_blob(old.partial))};
    if (old.id == ChannelId{}) continue;
    require_intact(std::max(old.unacknowledged, old.own_bytes) <= dataplane::send_queue_bytes);
    queued_bytes_ += old.unacknowledged + old.unreported;
    reweigh(channel);
  }
}

void PortMemory::save(PortImage& image) const {
  for (const auto& [key, command] : exposed_) image.exposures.push_back({command});
  image.executor = executor_.save();
}

void PortMemory::restore(const PortImage& image) {
  for (const image::Exposure& exposure : image.exposures) require_intact(expose(exposure.command) == nullptr);
  for (const auto& visitor : image.executor.visitors) require_intact(channels_.is_bound(visitor.channel));
  executor_.restore(image.executor);
}

}  // namespace sluice::node
