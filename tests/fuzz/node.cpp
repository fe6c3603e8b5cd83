#include "tests/fuzz/node.hpp"

#include <cstdio>
#include <cstdlib>

#include "core/log.hpp"
#include "ipc/segment.hpp"

namespace sluice::fuzz {
namespace {

namespace segment = ipc::client_segment;

// Making these anew would take most of each run.
struct Fixtures {
  ipc::Segment segment = ipc::Segment::create("fuzz-client", segment::size);
  std::vector<std::byte> region = std::vector<std::byte>(Node::region_size);
  std::pair<ipc::UnixSocket, ipc::UnixSocket> doorbell = ipc::UnixSocket::pair();
  node::Mailbox<node::Report> reports;
};

Fixtures& fixtures(std::uint8_t number) {
  static std::array<Fixtures, 2> all;
  return all[number];
}

}  // namespace

void expect(bool condition, const char* expectation) {
  if (condition) return;
  std::fprintf(stderr, "expected %s\n", expectation);
  std::abort();
}

dataplane::Keyring keys_of_generation(std::uint32_t generation) {
  const auto key = [](std::uint32_t number) { return dataplane::CipherKey{static_cast<std::byte>(number)}; };
  return {generation, key(generation - 1), key(generation), key(generation + 1)};
}

dataplane::ControlFrame control_frame(const std::string& bytes) {
  dataplane::ControlFrame frame;
  frame.size = static_cast<std::uint16_t>(std::min(bytes.size(), frame.bytes.size()));
  std::copy_n(from_blob(bytes).begin(), frame.size, frame.bytes.begin());
  return frame;
}

Wire::Wire(NetAddress address) {
  info_ = {
      .driver = "wire", .address = address, .prefix = 24, .frame_size = frame_size, .receive_bytes = 1 << 16};
  for (std::size_t at = 0; at < room_.size(); ++at) room_[at].data = memory_[at].data();
}

void Wire::arrive(Bytes frame, NetAddress from) {
  std::string& copy = arriving_.emplace_back(to_blob(frame));
  waiting_.push_back(
      {reinterpret_cast<std::byte*>(copy.data()), static_cast<std::uint32_t>(copy.size()), from});
}

std::span<const hw::Fragment> Wire::receive() {
  being_read_.swap(arriving_);
  arriving_.clear();
  burst_ = std::exchange(waiting_, {});
  return burst_;
}

void Wire::transmit(std::size_t count) {
  for (const hw::Fragment& frame : std::span(room_).first(count)) {
    expect(frame.size <= frame_size, "a frame that fits its fragment");
    if (sent.size() < 48) sent.push_back(to_blob({frame.data, frame.size}));
    if (far_end != nullptr) far_end->arrive({frame.data, frame.size}, info_.address);
  }
}

Node::Node(std::uint8_t number, const dataplane::Keyring& keys)
    : wire({Ipv4{number + 1U}, default_port}),
      config{.incarnation = Incarnation{number + 1U}, .seed = {std::byte{number}}, .keys = keys},
      engine(config, std::array<hw::Driver*, 1>{&wire}),
      handshaker(config, std::array<hw::Driver*, 1>{&wire}),
      number_(number),
      reports_(fixtures(number).reports) {
  reports_.flush();
  while (reports_.take()) {
  }
}

std::byte* Node::segment() const { return fixtures(number_).segment.data(); }

Locator Node::locator() const {
  return {.port = default_port,
          .ip = wire.info().address.ip,
          .incarnation = config.incarnation,
          .endpoint = EndpointId{number_ + 1U}};
}

node::Tenant Node::tenant() {
  Fixtures& own = fixtures(number_);
  return {{client, locator().endpoint, {}, segment(), &own.doorbell.first, &usage_, &user_},
          {{region, own.region}}};
}

void Node::attach() {
  std::memset(segment(), 0, segment::events + segment::ring.footprint());
  commands_ = {segment() + segment::commands, segment::ring};
  events_ = {segment() + segment::events, segment::ring};
  roster_.attach(tenant().attachment);
  roster_.share({client, region, tenant().regions.at(region)});
  command(ipc::command::Expose{Key{1}, region, 0, region_size, 0, Rights::all});
}

mgmt::CoreImage Node::save() {
  while (roster_.settle_all() + exchange() != 0) {
  }
  return {config.incarnation, roster_.save(), handshaker.save()};
}

void Node::restore(const mgmt::CoreImage& image) {
  roster_.restore(
      image.poller, {{client, tenant()}}, [&](std::uint32_t) -> auto& { return user_; }, now);
  handshaker.restore(image.handshaker, 1, now);
}

void Node::command(std::uint8_t kind, Bytes bytes) {
  std::byte* const room = commands_.reserve(bytes.size());
  if (room == nullptr) return;
  copy_bytes(room, bytes.data(), bytes.size());
  std::ignore = commands_.commit(bytes.size(), kind);
}

void Node::read_events() {
  while (const ipc::RingEntry entry = events_.peek()) std::ignore = events_.pop(entry);
}

std::size_t Node::exchange() {
  const std::vector<dataplane::Question> questions = std::exchange(engine.questions(), {});
  for (const dataplane::Question& question : questions) handshaker.handle(question, now);
  const std::vector<dataplane::Decision> decisions = std::exchange(handshaker.decisions(), {});
  for (const dataplane::Decision& decision : decisions) {
    const auto* const established = std::get_if<dataplane::decide::Established>(&decision);
    if (established != nullptr && established->peer != config.incarnation) connection = *established;
    roster_.apply(decision, now);
  }
  return questions.size() + decisions.size();
}

void Node::run(int passes, Duration each) {
  for (; passes > 0; --passes) {
    now += each;
    roster_.serve();
    engine.poll(now);
    handshaker.expire(now);
    exchange();
    roster_.settle();
  }
}

void tamper(std::string& bytes, Input& input) {
  const std::size_t at = input.next<std::uint16_t>() % (bytes.size() + 1);
  const std::uint8_t choice = input.next();
  const std::string patch = to_blob(input.bytes(choice % 9));
  bytes.replace(at, choice < 224 ? patch.size() : choice - 224, patch);
}

Pair::Pair(Input& input)
    : keys(input.next() % 2 == 0 ? dataplane::Keyring() : keys_of_generation(first_generation)) {
  log::set_default_level(log::Level::error);
  using ipc::command::Transfer;
  constexpr ipc::ChannelName across{1};
  first.wire.far_end = &second.wire;
  second.wire.far_end = &first.wire;
  for (const auto& [node, other] : {std::pair{&first, &second}, {&second, &first}}) {
    node->attach();
    node->command(ipc::command::Open{across, other->locator()});
    node->command(ipc::command::Open{ipc::ChannelName{2}, node->locator()});
  }
  run(6);
  expect(first.connection.local_id != dataplane::ConnectionId{}, "the nodes to connect");
  first.command(Transfer{ipc::TransferName{1}, Transfer::Direction::sink, across, Node::region, 0, 4000});
  first.command(
      Transfer{ipc::TransferName{2}, Transfer::Direction::push, across, Node::region, 0, 4000, SinkId{1}});
}

void Pair::run(int passes) {
  while (passes-- > 0) {
    first.run(1);
    second.run(1);
  }
}

void Pair::act(Input& input) {
  switch (input.next() % 8) {
    case 0:
      return run(input.next() % 4 + 1);
    case 1:
      return first.run(1, std::chrono::microseconds(1U << input.next() % 24));
    case 2:
      first.read_events();
      return second.read_events();
    case 3:
      first.wire.far_end = first.wire.far_end == nullptr ? &second.wire : nullptr;
      return;
    case 4: {
      // Long runs of records, which would take a fuzzer too many bytes to spell.
      std::vector<std::byte> records(sizeof(ipc::ChannelName) + max_record_size);
      store(store(records.data(), ipc::ChannelName{input.next() % 2 + 1U}),
            RecordHeader{1, {}, max_record_size});
      for (int count = input.next() % 24; count > 0; --count) first.command(0, records);
      return;
    }
    default: {
      const std::uint8_t kind = input.next() % 16;
      return first.command(kind, input.bytes(input.next<std::uint16_t>() % 512));
    }
  }
}

}  // namespace sluice::fuzz
