// A libfabric endpoint, around one Sluice endpoint. endpoint.cpp sets it up and completes its operations;
// transfers.cpp and access.cpp post them. Used under the domain's lock.
#pragma once

#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <list>
#include <optional>
#include <span>

#include "provider/access.hpp"
#include "provider/address_vector.hpp"
#include "provider/descriptor.hpp"
#include "provider/direction.hpp"
#include "provider/domain.hpp"
#include "provider/exposures.hpp"
#include "provider/fences.hpp"
#include "provider/multi_receive.hpp"
#include "provider/operations.hpp"
#include "sluice/endpoint.hpp"

namespace sluice::provider {

// What libfabric's many calls have in common. `flags` has FI_MSG or FI_TAGGED.
struct Transfer {
  std::span<const iovec> pieces;
  fi_addr_t peer;
  std::uint64_t flags;
  void* context = nullptr;
  std::uint64_t tag = 0;
  std::uint64_t ignore = 0;
  std::uint64_t data = 0;
};

class Endpoint : public DomainObject<fid_ep> {
 public:
  static int open(Domain& domain, fi_info* info, fid_ep** handle, void* context);

  Endpoint(Domain& domain, const fi_info& info, void* context);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  int bind(struct fid* handle, std::uint64_t flags);
  int control(int command, void* argument);
  int name(void* address, std::size_t* size);
  int get_option(int level, int option, void* value, std::size_t* size);
  int set_option(int level, int option, const void* value, std::size_t size);

  [[nodiscard]] std::uint64_t caps() const { return caps_; }
  [[nodiscard]] const Direction& sends() const { return sends_; }
  [[nodiscard]] const Direction& receives() const { return receives_; }

  ssize_t send(const Transfer& transfer);
  ssize_t inject(const Transfer& transfer);
  ssize_t receive(const Transfer& transfer);
  ssize_t peek(const Transfer& transfer);
  ssize_t receive_claimed(const Transfer& transfer);
  ssize_t cancel(void* context);

  ssize_t write(const Access& access, std::span<const iovec> pieces);
  ssize_t read(const Access& access, std::span<const iovec> pieces);
  ssize_t update(const Access& access, Update update, std::span<const iovec> results);

  // Polls once, and hands what has completed to the queues and counters. Returns how much that was.
  std::size_t progress();

  // As sluice::Endpoint's.
  [[nodiscard]] int descriptor() const { return endpoint_.descriptor(); }
  [[nodiscard]] bool arm();

 private:
  static const fi_ops_msg untagged_ops;
  static const fi_ops_tagged tagged_ops;

  int bind_queue(CompletionQueue& queue, std::uint64_t flags);
  int bind_counter(Counter& counter, std::uint64_t flags);
  int enable();
  int access_op_flags(int command, std::uint64_t& flags);

  ssize_t post_send(const Transfer& transfer, Peer peer);
  [[nodiscard]] std::optional<Peer> source_of(const Transfer& transfer) const;
  [[nodiscard]] Entry describe_message(void* context, std::uint64_t flags, const Status& status) const;
  template <class Post>
  ssize_t begin(const Access& access, std::size_t size, Post post);
  [[nodiscard]] bool must_wait_for_fence(Peer peer);
  [[nodiscard]] const Direction& direction_of(std::uint64_t flags) const {
    return (flags & FI_READ) != 0 ? reads_ : writes_;
  }

  void complete(std::span<const Completion> completions);
  void complete_other(const Completion& completion);
  void complete_outgoing(const Direction& direction, Operation& operation, const Status& status);
  void complete_receive(Operation& operation, const Status& status);

  sluice::Endpoint endpoint_;
  std::uint64_t caps_;
  Direction sends_;
  Direction receives_;
  Direction reads_;  // these two share the queue and the flags of sends
  Direction writes_;
  bool enabled_ = false;
  std::size_t accesses_since_poll_ = 0;
  Fences fences_;
  AtomicOrder atomic_order_;
  Registry& registry_;
  RemoteCounters remote_counters_;
  std::optional<Exposures> exposures_;
  std::optional<PeerTable> peers_;
  Operations operations_;
  MultiReceive multi_receive_{endpoint_, operations_, receives_};
  std::list<Binding> bindings_;
  std::array<Completion, 64> completions_;
};

// The entry for a message that was received or peeked at.
inline Entry Endpoint::describe_message(void* context, std::uint64_t flags, const Status& status) const {
  flags = (flags & (FI_MSG | FI_TAGGED)) | FI_RECV | (status.immediate ? FI_REMOTE_CQ_DATA : 0);
  return {{context, flags, status.size, nullptr, status.immediate.value_or(0),
           static_cast<std::uint64_t>(status.tag)},
          peers_->index_of(status.peer)};
}

}  // namespace sluice::provider
