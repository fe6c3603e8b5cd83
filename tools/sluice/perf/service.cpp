#include "tools/sluice/perf/messages.hpp"

namespace sluice::perf {

// An echo has one more slot, so that a receive is always posted while a message is being sent back.
Service::Service(const Link& link, const Plan& plan)
    : echo_(plan.echo != 0),
      numbered_(plan.load != 0),
      slots_(plan.window + (echo_ ? 1 : 0)),
      messages_per_tally_((plan.window + tallies_per_window - 1) / tallies_per_window),
      exchange_(link, plan, slots_) {}

Tally Service::run(Course& course) {
  for (std::size_t slot = 0; slot < slots_; ++slot) expect(slot);
  exchange_.send(verdict_tag, {});
  while (tally_.messages < end_ || echoes_in_flight_ != 0) {
    exchange_.poll([this](const Completion& completion) {
      completed(completion);
      return true;
    });
    if (!echo_ && tally_.messages - told_ >= messages_per_tally_) tell();
    course.progress.store(tally_.messages, std::memory_order_relaxed);
  }
  tally_.last = 1;
  tell();
  return tally_;
}

void Service::expect(std::size_t slot) {
  exchange_.post_receive(context_of(next_sequence_++, slot), data_, exchange_.slot(slot));
}

inline void Service::completed(const Completion& completion) {
  const auto [sequence, slot] = parts_of(completion.context);
  const Buffer& message = exchange_.slot(slot);
  if (completion.kind == Completion::Kind::send) {
    --echoes_in_flight_;
  } else if (completion.status.immediate) [[unlikely]] {
    end_ = sequence;
  } else {
    ++tally_.messages;
    if (!exchange_.intact(sequence, message, completion.status)) ++tally_.errors;
    if (echo_ && !send_back(completion.context, message)) return;
  }
  expect(slot);
}

// Whether the slot is free again. Under load, echoes may pass each other, so each says which it is.
bool Service::send_back(Context context, const Buffer& message) {
  SendOptions options;
  if (numbered_) options.immediate = parts_of(context).first;
  if (exchange_.small()) {
    exchange_.send(data_tag, message, options);
    return true;
  }
  exchange_.post_send(context, message, options);
  ++echoes_in_flight_;
  return false;
}

void Service::tell() {
  exchange_.send(tally_tag, bytes_of(tally_));
  told_ = tally_.messages;
}

}  // namespace sluice::perf
