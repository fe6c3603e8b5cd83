// What the fuzzers work on: a daemon's engine, handshaker and one client's port, in one thread and on a
// virtual clock.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "dataplane/handshaker.hpp"
#include "mgmt/estate.hpp"
#include "node/roster.hpp"

namespace sluice::fuzz {

// A fuzzer's input. Past its end, all is zero.
class Input {
 public:
  Input(const std::uint8_t* data, std::size_t size) : rest_(std::as_bytes(std::span(data, size))) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  Bytes bytes(std::size_t most) {
    const Bytes some = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(some.size());
    return some;
  }

  template <class T = std::uint8_t>
  T next() {
    T value{};
    const Bytes some = bytes(sizeof value);
    copy_bytes(reinterpret_cast<std::byte*>(&value), some.data(), some.size());
    return value;
  }

 private:
  Bytes rest_;
};

// Aborts, which the fuzzer reports with the input.
void expect(bool condition, const char* expectation);

class Wire final : public hw::Driver {
 public:
  static constexpr std::size_t frame_size = 1472;

  explicit Wire(NetAddress address);

  void arrive(Bytes frame, NetAddress from);
  std::span<const hw::Fragment> receive() override;
  std::span<hw::Fragment> reserve() override { return room_; }
  void transmit(std::size_t count) override;
  int wait_descriptor() override { return -1; }

  Wire* far_end = nullptr;        // with none, what is sent is lost
  std::vector<std::string> sent;  // the first few dozen

 private:
  std::deque<std::string> arriving_;
  std::deque<std::string> being_read_;
  std::vector<hw::Fragment> burst_;
  std::vector<hw::Fragment> waiting_;
  std::array<std::array<std::byte, frame_size>, 4> memory_{};
  std::array<hw::Fragment, 4> room_{};
};

class Node {
 public:
  static constexpr node::ClientId client{1};
  static constexpr ipc::RegionId region{1};
  static constexpr std::size_t region_size = 1 << 16;

  // There are two, 0 and 1. Nodes with one number share their client's memory.
  explicit Node(std::uint8_t number);
  // Throws Error.
  void restore(const mgmt::CoreImage& image);
  mgmt::CoreImage save();

  // Attaches the client, shares a region with it and exposes that under key 1.
  void attach();
  [[nodiscard]] Locator locator() const;
  [[nodiscard]] std::byte* segment() const;

  // As the client. What finds no room is dropped.
  void command(std::uint8_t kind, Bytes bytes);
  template <class Command>
  void command(const Command& fields) {
    command(raw(Command::kind), std::as_bytes(std::span(&fields, 1)));
  }
  void read_events();

  void run(int passes, Duration each = std::chrono::microseconds(100));

  Wire wire;
  dataplane::EngineConfig config;
  dataplane::Engine engine;
  dataplane::Handshaker handshaker;
  Instant now{std::chrono::seconds(1)};
  dataplane::ConnectionId connection{};  // the last that was established

 private:
  std::size_t exchange();
  [[nodiscard]] node::Tenant tenant();

  std::uint8_t number_;
  node::ClientUsage usage_;
  node::UserUsage user_{.buffer_limit = 1 << 20};
  ipc::Watcher doorbells_;
  node::Mailbox<node::Report>& reports_;
  node::Roster roster_{engine, reports_, doorbells_};
  ipc::RingWriter commands_;
  ipc::RingReader events_;
};

// One of the frames that `sender` has sent, with what changes the input asks for. Its checksum is stale.
std::string tampered_frame(const Wire& sender, Input& input);

// Replaces, inserts or removes a few bytes.
void tamper(std::string& bytes, Input& input);

// Two nodes whose clients have opened channel 1 to each other and channel 2 to themselves, with a sink and a
// push under way on the first.
struct Pair {
  Pair();

  // Does what the input says as the first client, or to the wire between them.
  void act(Input& input);
  void run(int passes);

  Node first{0};
  Node second{1};
};

}  // namespace sluice::fuzz
