// An endpoint sends and receives reliable tagged messages, and reaches peers' memory. Any thread may call it.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sluice/address.hpp"
#include "sluice/buffer.hpp"
#include "sluice/export.hpp"
#include "sluice/memory.hpp"
#include "sluice/one_sided.hpp"
#include "sluice/options.hpp"
#include "sluice/request.hpp"
#include "sluice/statistics.hpp"
#include "sluice/status.hpp"
#include "sluice/types.hpp"

namespace sluice {

// Messages from one peer match in the order sent, and receives in the order posted.
class SLUICE_API Endpoint {
 public:
  // The most bytes that try_send, try_put and try_accumulate take.
  static constexpr std::size_t try_send_limit = 4096;

  explicit Endpoint(const Options& options = {});
  Endpoint(Endpoint&&) noexcept;
  Endpoint& operator=(Endpoint&&) noexcept;
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  // Delivers every send that has completed, fails what has not, and tells the peers. Returns what kept
  // a message from arriving, if anything did. The destructor calls it.
  Errc close();

  // Meeting peers. These throw Error.

  [[nodiscard]] Address address() const;
  [[nodiscard]] Peer self() const;
  // Costs nothing until first use. While a peer lives, its address always gives the same handle.
  Peer connect(const Address& address);
  // Like close, for one peer, and without waiting. It sees this endpoint depart.
  void disconnect(Peer peer);
  // Hands this endpoint's address to whoever asks this node for `name`, with the same token.
  void publish(std::string_view name, std::string_view token = {});
  void unpublish(std::string_view name);
  // `where` is HOST[:PORT]/NAME. Waits for the name to appear, up to the timeout.
  Peer resolve(std::string_view where, std::string_view token = {});

  // Messages, each followed through a Request.

  Request send(Peer peer, Tag tag, ConstBuffer message, const SendOptions& options = {});
  Request receive(Peer source, Filter filter, Buffer buffer, Deadline deadline = never);
  Request receive(const Message& message, Buffer buffer);

  // Sends a small message with no completion, or returns would_block: poll, and try again. The buffer
  // is free on return. Of the options, only the lane and the immediate word apply.
  [[nodiscard]] Errc try_send(Peer peer, Tag tag, const ConstBuffer& message,
                              const SendOptions& options = {});

  // Describes the message that a receive would match now, or the error that it would end with.
  std::optional<Status> probe(Peer source, Filter filter);
  // Takes that message out of matching, so that no other receive can get it.
  std::optional<Message> claim(Peer source, Filter filter);
  void discard(const Message& message);

  // The same operations for event loops: each ends in exactly one Completion, from poll or wait.

  Ticket post_send(Context context, Peer peer, Tag tag, ConstBuffer message, const SendOptions& options = {});
  Ticket post_receive(Context context, Peer source, const Filter& filter, const Buffer& buffer,
                      Deadline deadline = never);
  Ticket post_receive(Context context, const Message& message, Buffer buffer);
  void cancel(Ticket ticket);  // see Request::cancel

  // One-sided operations. The target need make no call. One origin's atomics on one region are applied in
  // order; nothing else is ordered without a fence or a flush. They cannot be cancelled, but take deadlines.

  // `memory` is contiguous, allocated or ordinary, and must outlive the region. Throws Error.
  Region expose(Buffer memory, const RegionOptions& options = {});

  Request put(const Target& target, ConstBuffer bytes, const AccessOptions& options = {});
  Request get(const Target& target, Buffer bytes, const AccessOptions& options = {});
  Request accumulate(const Target& target, const Update& update, const AccessOptions& options = {});
  // Completes once all earlier operations on `peer`, or on every peer, have been applied. It fails if one
  // failed that had no completion left to say so.
  Request flush(Peer peer = any_peer, Deadline deadline = never);
  // As AccessOptions::fence, for whichever operation on `peer` comes next.
  void fence(Peer peer);

  // One word. `before`, unless null, gets the value that it had.
  template <Arithmetic T>
  Request atomic(const Target& target, Op op, T operand, std::type_identity_t<T>* before = nullptr,
                 const AccessOptions& options = {}) {
    return atomic(target, op, operand, T{}, before, options);
  }
  template <Arithmetic T>
  Request atomic(const Target& target, Op op, T operand, std::type_identity_t<T> compare,
                 std::type_identity_t<T>* before, const AccessOptions& options = {}) {
    const Buffer result = before == nullptr ? Buffer() : bytes_of(*before);
    return accumulate(target, {op, number_of<T>(), bytes_of(operand), bytes_of(compare), result}, options);
  }

  void post_put(Context context, const Target& target, const ConstBuffer& bytes,
                const AccessOptions& options = {});
  void post_get(Context context, const Target& target, const Buffer& bytes,
                const AccessOptions& options = {});
  void post_accumulate(Context context, const Target& target, const Update& update,
                       const AccessOptions& options = {});
  void post_flush(Context context, Peer peer = any_peer, Deadline deadline = never);

  // As try_send, for a contiguous target and no result. A later failure is reported by the next flush.
  [[nodiscard]] Errc try_put(const Target& target, const ConstBuffer& bytes,
                             const AccessOptions& options = {});
  [[nodiscard]] Errc try_accumulate(const Target& target, const Update& update,
                                    const AccessOptions& options = {});

  // Makes progress and returns how many completions it stored. When it keeps finding nothing on a
  // core that others want, it yields.
  std::size_t poll(std::span<Completion> completions = {});
  // The same, but polls and then sleeps until there is a completion or `limit` passes.
  std::size_t wait(std::span<Completion> completions, Deadline limit = never);

  // For epoll. After arm() has returned true, the descriptor turns readable at the next completion or
  // arrival. False means that one came since the last call: look again before sleeping.
  [[nodiscard]] int descriptor() const;
  [[nodiscard]] bool arm();

  // Memory that the daemon, and peers on this host, reach without this process's help.
  Memory allocate(std::size_t size);

  // What carries the traffic to `peer`: "self", "shm", or a driver such as "udp" or "dpdk".
  // Empty until first use.
  [[nodiscard]] std::string carrier(Peer peer) const;
  [[nodiscard]] Statistics statistics() const;

 private:
  struct Closer {
    void operator()(client::Session* session) const noexcept;
  };

  std::unique_ptr<client::Session, Closer> session_;
};

}  // namespace sluice
