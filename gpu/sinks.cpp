#include "gpu/sinks.hpp"

namespace sluice::gpu {

using Verdict = record::GiveBack::Verdict;

Sink Sinks::open(ChannelId channel, const Buffer& buffer, Cookie cookie) {
  Inflow& inflow = inflows_[channel];
  if (inflow.halted || !passage_.has_room(inflow.held)) return {};
  const Id id = landings_.emplace(channel, cookie).id;
  Landing& landing = landings_[id];
  const bool usable = attempt([&] {
    landing.context = &Context::of(buffer);
    landing.fragment = Fragment::pinned(*landing.context, passage_.fragment_bytes(), !inflow.lends);
  });
  const Buffer room =
      usable ? Buffer(landing.fragment.data(), std::min(buffer.size(), passage_.fragment_bytes()))
             : bytes_of(landing.scrap);
  const Sink sink = passage_.route.open_sink(channel, room, Cookie{raw(id) | stager_cookie});
  if (sink.size == 0) {
    landings_.erase(id);
    return {};
  }
  ++inflow.held;
  landing.target = buffer.first_run(sink.size);
  landing.route_sink = sink.id;
  by_name_[name_of(landing)] = id;
  if (!usable) {
    landing.stage = Landing::Stage::unusable;
    inflow.halted = true;
    watch(id);
  }
  return {name_of(landing), sink.size};
}

SinkId Sinks::name_of(const Landing& landing) const {
  return SinkId{raw(landing.route_sink) | (passage_.reach == Reach::host ? device_mark : 0)};
}

std::optional<Sinks::Id> Sinks::find(ChannelId channel, SinkId sink) const {
  const auto found = by_name_.find(sink);
  if (found == by_name_.end() || landings_[found->second].channel != channel) return std::nullopt;
  return found->second;
}

bool Sinks::close(SinkId sink) {
  const auto found = by_name_.find(sink);
  if (found == by_name_.end()) return false;
  erase(found->second);
  return true;
}

void Sinks::forget(ChannelId channel) {
  if (!inflows_.contains(channel)) return;
  landings_.for_each([&](Id id, const Landing& landing) {
    if (landing.channel == channel) erase(id);
  });
  inflows_.erase(channel);
}

Cookie Sinks::erase(Id id) {
  const Landing& landing = landings_[id];
  const Cookie owner = landing.owner;
  // By the time that this leaves, the copy has been waited for.
  if (landing.stage == Landing::Stage::borrowing)
    passage_.say(landing.channel, record::GiveBack{landing.loan});
  passage_.route.close_sink(landing.route_sink);
  Inflow& inflow = inflows_.at(landing.channel);
  --inflow.held;
  if (landing.stage == Landing::Stage::unusable) inflow.halted = false;
  by_name_.erase(name_of(landing));
  landings_.erase(id);
  return owner;
}

void Sinks::watch(Id id) {
  watched_.push_back(id);
  passage_.busy = true;
}

void Sinks::start_copy(Id id, const std::byte* from, Landing::Stage stage) {
  Landing& landing = landings_[id];
  landing.stage = stage;
  inflows_.at(landing.channel).lends = stage == Landing::Stage::borrowing;
  landing.copy.emplace(*landing.context, Context::Purpose::receiving, landing.target.data(), from,
                       landing.target.size());
  watch(id);
}

void Sinks::route_filled(Cookie cookie) {
  const Id id{raw(cookie) & ~stager_cookie};
  const Landing* const landing = landings_.find(id);
  if (landing == nullptr || landing->stage != Landing::Stage::open) return;
  start_copy(id, landing->fragment.data(), Landing::Stage::emptying);
}

bool Sinks::on(ChannelId channel, const record::Lend& lend) {
  if (lend.offset > slab_bytes || lend.size > slab_bytes - lend.offset) return false;
  const auto give_back = [&](Verdict verdict) {
    passage_.say(channel, record::GiveBack{lend.loan, verdict});
    return true;
  };
  const std::optional<Id> id = find(channel, lend.sink);
  if (!id || landings_[*id].stage == Landing::Stage::unusable) return give_back(Verdict::used);
  Landing& landing = landings_[*id];
  if (landing.stage != Landing::Stage::open) return false;
  if (lend.size != landing.target.size()) return give_back(Verdict::partial);
  const std::byte* const slab = inflows_.at(channel).imports.open(*landing.context, {lend.slab});
  if (slab == nullptr) return give_back(Verdict::unreachable);
  landing.loan = lend.loan;
  start_copy(*id, slab + lend.offset, Landing::Stage::borrowing);
  return true;
}

bool Sinks::on(ChannelId channel, const record::Vouch& vouch) {
  const std::optional<Id> id = find(channel, vouch.sink);
  if (!id || landings_[*id].stage == Landing::Stage::unusable) return true;
  if (landings_[*id].stage != Landing::Stage::returned) return false;
  passage_.listener.filled(erase(*id));
  return true;
}

std::size_t Sinks::poll() {
  std::size_t work = 0;
  for (; !watched_.empty(); ++work) {
    const Id id = watched_.front();
    Landing* const landing = landings_.find(id);
    const Copy::State state =
        landing != nullptr && landing->copy ? landing->copy->poll() : Copy::State::failed;
    if (state == Copy::State::running) break;
    watched_.pop_front();
    if (landing == nullptr) continue;
    if (state == Copy::State::failed) {
      passage_.listener.sink_failed(erase(id));
    } else if (landing->stage == Landing::Stage::emptying) {
      passage_.listener.filled(erase(id));
    } else {
      landing->stage = Landing::Stage::returned;
      passage_.say(landing->channel, record::GiveBack{landing->loan});
    }
  }
  return work;
}

}  // namespace sluice::gpu
