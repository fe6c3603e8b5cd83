// Pushes from device memory. The GPU copies each piece into a fragment while earlier ones travel: a pinned
// one that the route pushes, or for a device sink on this host, one on the device that the peer borrows.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "core/slot_table.hpp"
#include "gpu/passage.hpp"

namespace sluice::gpu {

class Pushes {
 public:
  explicit Pushes(Passage& passage) : passage_(passage) {}

  // `sink` is the route's own id. `lendable` says that it is on a device of this host.
  PushId begin(ChannelId channel, SinkId sink, bool lendable, std::uint64_t offset, const ConstBuffer& bytes,
               Cookie cookie);
  void cancel(PushId id);
  void forget(ChannelId channel);

  void route_pushed(Cookie cookie);
  // False if the peer broke the protocol.
  bool on(ChannelId channel, const record::GiveBack& answer);

  std::size_t poll();
  [[nodiscard]] bool idle() const { return copying_.empty() && hungry_.empty(); }

 private:
  struct Push {
    ChannelId channel{};
    SinkId sink{};
    std::uint64_t offset = 0;
    ConstBuffer bytes{};
    Cookie owner{};
    bool lendable = false;  // as one piece
    Context* context = nullptr;
    std::size_t cut = 0;  // bytes that have been made into pieces
    std::vector<LoanId> pieces{};
  };

  struct Piece {
    enum class Stage : std::uint8_t { copying, pushed, lent };

    ChannelId channel{};
    SinkId sink{};
    PushId push{};  // a piece that is lent outlasts a push that is cancelled
    std::uint64_t offset = 0;
    std::size_t size = 0;
    Fragment fragment{};
    bool on_device = false;
    Stage stage = Stage::copying;
    PushId route_push{};
    std::optional<Copy> copy{};  // goes before the fragment
  };

  struct Outflow {
    std::size_t held = 0;
    bool reachable = true;       // by IPC
    std::deque<PushId> waiting;  // some are stale
  };

  void wait(PushId id);
  void stir(ChannelId channel);
  std::size_t feed(ChannelId channel);
  void cut(PushId id, Outflow& outflow);  // throws Error
  void send(LoanId id);
  void release(LoanId id);
  void fail(PushId id);

  Passage& passage_;
  std::map<ChannelId, Outflow> outflows_;
  SlotTable<PushId, Push> pushes_;
  SlotTable<LoanId, Piece> pieces_;
  std::deque<LoanId> copying_;  // in the order in which their copies end; some are stale
  std::deque<ChannelId> hungry_;
};

}  // namespace sluice::gpu
