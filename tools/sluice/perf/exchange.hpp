// One end of one test: the peer, the buffers, and the operations that are using them.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "sluice/endpoint.hpp"
#include "tools/sluice/perf/pattern.hpp"
#include "tools/sluice/perf/protocol.hpp"

namespace sluice::perf {

// How long a sleeper may take to notice StopSignal.
inline constexpr std::chrono::milliseconds nap{100};

// Throws the Error that a failed operation amounts to.
[[noreturn]] void lost(Errc cause);

// Sends a message of at most try_send_limit bytes, polling while there is no room.
void send_small(Endpoint& endpoint, Peer peer, Tag tag, ConstBuffer message, const SendOptions& options = {});

// An operation's context holds its sequence number and its slot.
inline Context context_of(std::uint64_t sequence, std::size_t slot) {
  return Context{sequence * max_window + slot};
}
inline std::pair<std::uint64_t, std::size_t> parts_of(Context context) {
  return {static_cast<std::uint64_t>(context) / max_window, static_cast<std::uint64_t>(context) % max_window};
}

// Waits for a request that must succeed, with `chore`, if there is one, between naps.
Status await(Request request, const std::function<void()>& chore = {});

struct Link {
  Endpoint& endpoint;
  Peer peer;
  std::function<void()> chore{};  // to be called now and then while the test runs
};

// Whatever posted operations use must be in its slots, or be declared before it.
class Exchange {
 public:
  Exchange(const Link& link, const Plan& plan, std::size_t slots);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();  // disconnects, and waits for what was posted

  // A buffer of the planned size.
  [[nodiscard]] const Buffer& slot(std::size_t index) const { return slots_[index]; }

  // All the slots, and where one lies among them.
  [[nodiscard]] Buffer memory() const { return {memory_.data(), memory_.size()}; }
  [[nodiscard]] std::uint64_t offset_of(std::size_t index) const {
    return slots_[index].data() - memory_.data();
  }

  void prepare(std::uint64_t sequence, Buffer message) const {
    if (verify_) pattern_.fill(sequence, message);
  }

  [[nodiscard]] bool matches(std::uint64_t sequence, const Buffer& message) const {
    return !verify_ || pattern_.matches(sequence, message);
  }

  [[nodiscard]] bool intact(std::uint64_t sequence, const Buffer& message, const Status& status) const {
    return status.size == size_ && matches(sequence, message);
  }

  // Whether data goes by try_send, which has no completion, rather than by post_send.
  [[nodiscard]] bool small() const { return size_ <= Endpoint::try_send_limit; }

  // False when there is no room.
  [[nodiscard]] bool try_send_first_slot() {
    const Errc error = endpoint_.try_send(peer_, data_tag, first_slot_, plain);
    if (error != Errc::ok && error != Errc::would_block) [[unlikely]]
      lost(error);
    return error == Errc::ok;
  }

  void send(Tag tag, ConstBuffer message, const SendOptions& options = plain) {
    send_small(endpoint_, peer_, tag, message, options);
  }

  void post_send(Context context, ConstBuffer message, const SendOptions& options = plain) {
    endpoint_.post_send(context, peer_, data_tag, message, options);
    ++posted_;
  }

  void post_receive(Context context, const Filter& filter, const Buffer& buffer) {
    endpoint_.post_receive(context, peer_, filter, buffer);
    ++posted_;
  }

  void post_put(Context context, const Target& target, const Buffer& bytes) {
    endpoint_.post_put(context, target, bytes, plain_access);
    ++posted_;
  }

  void post_get(Context context, const Target& target, const Buffer& bytes) {
    endpoint_.post_get(context, target, bytes, plain_access);
    ++posted_;
  }

  void post_accumulate(Context context, const Target& target, const Update& update) {
    endpoint_.post_accumulate(context, target, update, plain_access);
    ++posted_;
  }

  // Polls once, and calls `handle` for each operation that completed, until that returns false.
  // Throws when one failed, or at StopSignal. A truncated message is left for `intact` to find.
  template <class Handler>
  void poll(Handler handle) {
    for (const Completion& completion : collect()) {
      if (completion.kind == Completion::Kind::departure) [[unlikely]]
        continue;
      const Errc error = completion.status.error;
      if (error != Errc::ok && error != Errc::truncated) [[unlikely]]
        lost(error);
      if (!handle(completion)) return;
    }
  }

 private:
  static constexpr SendOptions plain{};
  static constexpr AccessOptions plain_access{};

  std::span<const Completion> collect();
  std::span<const Completion> account(std::size_t completed);

  Endpoint& endpoint_;
  Peer peer_;
  std::function<void()> chore_;
  bool paced_;
  std::size_t size_;
  bool verify_;
  Pattern pattern_;
  Memory memory_;
  // Made once. Passing on a struct whose fields were only just stored stalls the CPU for longer than
  // all the rest of this program's work on a message.
  std::vector<Buffer> slots_;
  ConstBuffer first_slot_;
  std::size_t posted_ = 0;
  std::uint32_t empty_polls_ = 0;
  std::uint8_t polls_ = 0;  // the chore is done when it wraps
  std::array<Completion, 128> completions_;
};

}  // namespace sluice::perf
