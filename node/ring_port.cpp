#include "node/ring_port.hpp"

#include <bit>

namespace sluice::node {
namespace {

namespace command = ipc::command;
namespace segment = ipc::client_segment;

// How much of its ring a client is served before the next has its turn.
constexpr std::size_t turn_bytes = 64 << 10;

// What each takes of the daemon's memory, roughly.
constexpr std::size_t bytes_per_transfer = 256;
constexpr std::size_t bytes_per_held_event = 96;

// As good as for ever, and safe to add to the time.
constexpr Duration longest_patience = std::chrono::years(100);

// These give the management thread work.
bool troubles_management(std::uint8_t kind) {
  using enum command::Kind;
  const auto is = [&](auto... kinds) { return ((kind == raw(kinds)) || ...); };
  return !is(records) && is(open, unshare, publish, unpublish, lookup);
}

std::string_view view(const ipc::Text& text) {
  return {text.bytes.data(), std::min<std::size_t>(text.size, text.bytes.size())};
}

}  // namespace

RingPort::RingPort(dataplane::Engine& engine, const order::Attach& client, Mailbox<Report>& reports,
                   Attempts& attempts, std::vector<RingPort*>& stirred,
                   std::optional<dataplane::PortId> inherited)
    : engine_(engine),
      client_(client),
      reports_(reports),
      attempts_(attempts),
      stirred_(stirred),
      port_(inherited ? *inherited : engine.attach(client.endpoint, client.secret, *this)),
      commands_(client.segment + segment::commands, segment::ring),
      events_(client.segment + segment::events, segment::ring),
      transfers_(engine, events_, {client.segment + segment::staging, segment::size - segment::staging},
                 meter_),
      channels_(engine, port_, events_, transfers_, meter_) {}

std::size_t RingPort::serve() {
  const std::size_t commands = read_commands(turn_bytes);
  return commands + settle();
}

std::size_t RingPort::settle() {
  is_stirred_ = false;
  std::size_t work = memory_.executor().advance();
  work += channels_.close_finished();
  work += events_.flush();
  if (refused_delivery_ && events_.reserve(segment::ring.max_entry) != nullptr) {
    refused_delivery_ = false;
    engine_.resume(port_);
    ++work;
  }
  const bool events_due = events_.take_doorbell();
  if (std::exchange(doorbell_due_, false) || events_due) client_.doorbell->ring_doorbell();

  charge_.set(channels_.footprint() + transfers_.count() * bytes_per_transfer +
              events_.held() * bytes_per_held_event + memory_.executor().footprint());
  if (commands_.corrupt() || events_.corrupt()) offence_ = "corrupted its rings";
  if (events_.held() > ipc::client_limit::held_events) offence_ = "left too many events unread";
  return work;
}

bool RingPort::prepare_sleep() {
  return events_.prepare_sleep() && commands_.request_wake() && !read_open_batch();
}

Charge RingPort::detach() {
  // A ring's worth and no more, since the client may yet be alive and writing.
  read_commands(segment::ring.capacity);
  read_open_batch();
  channels_.close_unfinished();
  engine_.detach(port_, left_ ? Errc::peer_closed : Errc::peer_died);
  charge_.set(channels_.queue_footprint());
  return std::move(charge_);
}

std::size_t RingPort::read_commands(std::size_t budget_bytes) {
  const bool last_turn = budget_bytes > turn_bytes;
  std::size_t count = 0;
  for (std::size_t spent = 0; spent < budget_bytes && !over(); ++count) {
    const ipc::RingEntry entry = commands_.peek();
    // A client that floods that thread waits for it, before every other client has to.
    if (!entry || (!last_turn && troubles_management(entry.kind) && reports_.crowded())) break;
    offence_ = execute(entry);
    doorbell_due_ |= commands_.pop(entry);
    ++commands_read_;
    spent += ipc::RingShape::span_of(entry.bytes.size());
  }
  return count;
}

bool RingPort::read_open_batch() {
  if (over() || commands_.corrupt()) return false;
  // Pairs with the release in DaemonLink::commit.
  const auto batch = std::bit_cast<ipc::OpenBatch>(
      ipc::shared_word(client_.segment + segment::open_batch).load(std::memory_order_acquire));
  if (batch.size <= batch_read_ || batch.serial != (commands_read_ & ipc::OpenBatch::field_mask))
    return false;
  if (batch.size > segment::ring.max_entry || std::size_t{batch.offset} + batch.size > segment::events) {
    offence_ = "corrupted its rings";
  } else {
    offence_ = send({client_.segment + batch.offset, batch.size});
    batch_read_ = batch.size;
  }
  return true;
}

Offence RingPort::execute(const ipc::RingEntry& entry) {
  using enum command::Kind;
  switch (static_cast<command::Kind>(entry.kind)) {
    case records:
      return send(entry.bytes);
    case open:
      return decode<command::Open>(entry.bytes);
    case close:
      return decode<command::Close>(entry.bytes);
    case transfer:
      return decode<command::Transfer>(entry.bytes);
    case stop:
      return decode<command::Stop>(entry.bytes);
    case unshare:
      return decode<command::Unshare>(entry.bytes);
    case publish:
      return decode<command::Publish>(entry.bytes);
    case unpublish:
      return decode<command::Unpublish>(entry.bytes);
    case lookup:
      return decode<command::Lookup>(entry.bytes);
    case fence:
      return decode<command::Fence>(entry.bytes);
    case leave:
      return decode<command::Leave>(entry.bytes);
    case expose:
      return decode<command::Expose>(entry.bytes);
    case withdraw:
      return decode<command::Withdraw>(entry.bytes);
  }
  return "sent an unknown command";
}

template <class Command>
Offence RingPort::decode(Bytes bytes) {
  Command command{};
  return take(bytes, command) && bytes.empty() ? run(command) : "sent a command of the wrong size";
}

Offence RingPort::send(Bytes bytes) {
  const std::size_t start = std::max(std::exchange(batch_read_, 0), sizeof(ipc::ChannelName));
  if (start > bytes.size()) return "sent a command of the wrong size";
  return channels_.send(load<ipc::ChannelName>(bytes.data()), bytes.subspan(start));
}

Offence RingPort::run(const command::Open& command) {
  std::vector<dataplane::Question>& questions = engine_.questions();
  const std::size_t asked = questions.size();
  const Offence offence = channels_.open(command);
  const auto* const connect =
      questions.size() == asked ? nullptr : std::get_if<dataplane::ask::Connect>(&questions.back());
  if (connect == nullptr || attempts_.admit(*connect, *client_.user)) return offence;
  // Nobody else waits for that site, so it can be answered here, in the handshaker's place.
  const dataplane::decide::Unreachable refusal{connect->peer, connect->site, Errc::limit_exceeded};
  questions.pop_back();
  engine_.apply(refusal, {});
  return offence;
}

Offence RingPort::run(const command::Close& command) {
  memory_.executor().forget(channels_.bound_id(command.channel));
  return channels_.close(command);
}

Offence RingPort::run(const command::Transfer& command) {
  if (PortMemory::owns(raw(command.name))) return "gave a transfer a name that is not free";
  const std::optional<ChannelId> channel = channels_.find(command.channel);
  return channel ? transfers_.start(command, *channel) : "named a channel that is not its own";
}

Offence RingPort::run(const command::Stop& command) {
  transfers_.stop(command.name);
  return nullptr;
}

Offence RingPort::run(const command::Unshare& command) {
  const Offence offence = transfers_.remove_region(command.region);
  if (offence == nullptr) reports_.post(report::Unshared{client_.client, command.region});
  return offence;
}

bool RingPort::may_ask(Cookie question) {
  if (client_.user->refuses_question()) {
    events_.post(ipc::event::Answered{question, raw(Errc::limit_exceeded), {}});
    return false;
  }
  questions_.set(questions_.get() + 1);
  return true;
}

Offence RingPort::run(const command::Publish& command) {
  if (!may_ask(command.question)) return nullptr;
  engine_.publish(port_, view(command.name), view(command.token), command.question);
  return nullptr;
}

Offence RingPort::run(const command::Unpublish& command) {
  engine_.unpublish(port_, view(command.name));
  return nullptr;
}

Offence RingPort::run(const command::Lookup& command) {
  if (!may_ask(command.question)) return nullptr;
  engine_.lookup(port_, command.node, view(command.name), view(command.token),
                 std::clamp(command.patience, Duration::zero(), longest_patience), command.question);
  return nullptr;
}

Offence RingPort::run(const command::Fence& command) {
  // Pairs with the acquire in DaemonLink::fence.
  ipc::shared_word(client_.segment + segment::fence_passed).store(command.number, std::memory_order_release);
  return nullptr;
}

Offence RingPort::run(const command::Leave& /*command*/) {
  left_ = true;
  return nullptr;
}

void RingPort::stir() {
  if (!std::exchange(is_stirred_, true)) stirred_.push_back(this);
}

void RingPort::accepted(ChannelId channel, EndpointId peer) {
  stir();
  channels_.accepted(channel, peer);
}

std::size_t RingPort::deliver(ChannelId channel, Bytes bytes) {
  stir();
  const std::size_t taken = memory_.deliver(channel, bytes);
  meter_.received(taken);
  refused_delivery_ |= taken != bytes.size();
  return taken;
}

void RingPort::freed(ChannelId channel, std::size_t bytes) {
  stir();
  channels_.freed(channel, bytes);
}

void RingPort::closed(ChannelId channel, Errc cause) {
  stir();
  memory_.executor().forget(channel);
  channels_.closed(channel, cause);
}

void RingPort::filled(Cookie sink) {
  stir();
  if (PortMemory::owns(raw(sink))) return memory_.executor().filled(sink);
  transfers_.complete(ipc::TransferName{raw(sink)});
}

void RingPort::pushed(Cookie push) {
  stir();
  transfers_.complete(ipc::TransferName{raw(push)});
}

void RingPort::answered(Cookie question, Errc error, const Locator& locator) {
  stir();
  if (questions_.get() != 0) questions_.set(questions_.get() - 1);
  events_.post(ipc::event::Answered{question, raw(error), locator});
}

SinkId RingPort::resolve(SinkId named) {
  return PortMemory::owns(raw(named)) ? PortMemory::engine_id(named)
                                      : transfers_.find_sink(ipc::TransferName{raw(named)});
}

}  // namespace sluice::node
