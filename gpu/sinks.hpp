// Sinks in device memory. Each covers one fragment's worth, and is the route's sink over a pinned fragment,
// which the GPU empties while the next ones fill. A pusher on this host may lend the bytes instead.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "core/slot_table.hpp"
#include "gpu/passage.hpp"

namespace sluice::gpu {

class Sinks {
 public:
  explicit Sinks(Passage& passage) : passage_(passage) {}

  Sink open(ChannelId channel, const Buffer& buffer, Cookie cookie);
  bool close(SinkId sink);  // false unless it is one of these
  void forget(ChannelId channel);

  void route_filled(Cookie cookie);
  // False if the peer broke the protocol.
  bool on(ChannelId channel, const record::Lend& lend);
  bool on(ChannelId channel, const record::Vouch& vouch);

  std::size_t poll();
  [[nodiscard]] bool idle() const { return watched_.empty(); }

 private:
  enum class Id : std::uint64_t {};

  struct Landing {
    enum class Stage : std::uint8_t {
      open,
      unusable,   // to be reported at the next poll
      emptying,   // its own fragment
      borrowing,  // copying from the pusher's
      returned,   // and waiting for Vouch
    };

    ChannelId channel{};
    Cookie owner{};
    Buffer target{};
    Stage stage = Stage::open;
    std::byte scrap{};  // an unusable one needs an id too, and so a sink
    SinkId route_sink{};
    LoanId loan{};
    Context* context = nullptr;
    Fragment fragment{};
    std::optional<Copy> copy{};  // goes before the fragment
  };

  struct Inflow {
    std::size_t held = 0;
    bool halted = false;  // while one is unusable, or its owner would go on to open a sink for each byte
    bool lends =
        false;  // the last sink was filled by a loan, so the next are unlikely to touch their fragments
    Imports imports;
  };

  [[nodiscard]] SinkId name_of(const Landing& landing) const;
  [[nodiscard]] std::optional<Id> find(ChannelId channel, SinkId sink) const;
  void start_copy(Id id, const std::byte* from, Landing::Stage stage);
  void watch(Id id);
  Cookie erase(Id id);  // returns its owner

  Passage& passage_;
  std::map<ChannelId, Inflow> inflows_;
  SlotTable<Id, Landing> landings_;
  absl::flat_hash_map<SinkId, Id> by_name_;
  std::deque<Id> watched_;  // in the order in which their copies end; some are stale
};

}  // namespace sluice::gpu
