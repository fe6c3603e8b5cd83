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

// Each generation's keys are what rotating the one before would give.
inline constexpr std::uint32_t first_generation = 15;  // so that the next one's epoch wraps
dataplane::Keyring keys_of_generation(std::uint32_t generation);

// As many of the bytes as fit.
dataplane::ControlFrame control_frame(const std::string& bytes);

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
  Node(std::uint8_t number, const dataplane::Keyring& keys);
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
  dataplane::decide::Established connection;  // the last with another node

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

// Replaces, inserts or removes a few bytes.
void tamper(std::string& bytes, Input& input);

// Two nodes whose clients have opened channel 1 to each other and channel 2 to themselves, with a sink and a
// push under way on the first.
struct Pair {
  // The input says whether they have a key.
  explicit Pair(Input& input);

  // Does what the input says as the first client, or to the wire between them.
  void act(Input& input);
  void run(int passes);

  // No client or peer may bring about a state that cannot be handed over.
  void hand_over() { Node(0, keys).restore(first.save()); }

  dataplane::Keyring keys;
  Node first{0, keys};
  Node second{1, keys};
};

}  // namespace sluice::fuzz
