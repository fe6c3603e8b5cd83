// Published names: answering for this node's, and asking other nodes for theirs. It needs no connection.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <string>

#include "core/slot_table.hpp"
#include "core/timer_heap.hpp"
#include "dataplane/setup/gate.hpp"

namespace sluice::dataplane {

class NameService {
 public:
  NameService(Outbox& outbox, const Gate& gate)
      : outbox_(outbox), gate_(gate), searches_(static_cast<std::uint32_t>(outbox.draw())) {}

  void handle(const ask::Publish& question);
  void handle(const ask::Unpublish& question);
  void handle(const ask::Lookup& question, Instant now);
  void on_lookup(const ControlFrame& frame, const chunk::Lookup& lookup, Bytes name);
  void on_found(const chunk::Found& found, Bytes locator);

  void expire(Instant now);
  [[nodiscard]] Instant next_deadline() const { return timers_.next(); }

  void save(HandshakerImage& image) const;
  void restore(const HandshakerImage& image, std::size_t engines, Instant now);

 private:
  enum class SearchId : std::uint64_t {};  // also the nonce, under `nonce_mask_`

  struct Entry {
    NodePort port;
    std::uint64_t token = 0;
    Locator locator;
  };
  struct Search {
    ask::Lookup question;
    Errc verdict = Errc::peer_unreachable;  // if patience ends now
    Retry retry;
  };
  struct Usage {
    absl::btree_set<std::string> names;
    absl::btree_set<SearchId> searches;
  };

  [[nodiscard]] std::pair<Errc, Locator> find(std::string_view name, std::uint64_t token) const;
  [[nodiscard]] NetAddress on_rail(NetAddress node) const;
  [[nodiscard]] bool refused(const Search& search, Instant now) const;
  void ask_again(SearchId id, Instant now);
  void hear(SearchId id, Errc error, const Locator& locator);
  void finish(SearchId id, Errc error, const Locator& locator = {});

  Outbox& outbox_;
  const Gate& gate_;
  std::uint64_t nonce_mask_ = outbox_.draw();  // so that an answer to another node matches no search
  absl::btree_map<std::string, Entry> names_;
  SlotTable<SearchId, Search> searches_;
  absl::flat_hash_map<NodePort, Usage> usage_;
  TimerHeap timers_;
};

}  // namespace sluice::dataplane
