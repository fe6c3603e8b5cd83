#include "provider/endpoint.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>

#include <algorithm>
#include <cstdio>
#include <string>

namespace sluice::provider {
namespace {

constexpr fi_ops endpoint_base_ops =
    base_ops(call<Endpoint, close_object<Endpoint>>, call<Endpoint, &Endpoint::control>,
             call<Endpoint, &Endpoint::bind>);
constexpr fi_ops_ep endpoint_ops{
    .size = sizeof(fi_ops_ep),
    .cancel = call<Endpoint, &Endpoint::cancel>,
    .getopt = call<Endpoint, &Endpoint::get_option>,
    .setopt = call<Endpoint, &Endpoint::set_option>,
    .tx_ctx = unsupported,
    .rx_ctx = unsupported,
    .rx_size_left = unsupported,
    .tx_size_left = unsupported,
};

// libfabric calls through these tables without looking, so every slot needs a function.
constexpr Unsupported no = unsupported;
constexpr fi_ops_cm connection_ops{
    sizeof(fi_ops_cm), no, call<Endpoint, &Endpoint::name>, no, no, no, no, no, no, no};
constexpr fi_ops_collective collective_ops{
    sizeof(fi_ops_collective), no, no, no, no, no, no, no, no, no, no, no};

// How long fi_close waits for a peer that is stopped to apply what was written to it.
constexpr std::chrono::seconds closing_time{10};

void log_loss(std::string_view what, Errc cause) {
  log(FI_LOG_WARN, std::string(what).append(describe(cause)));
}

}  // namespace

int Endpoint::open(Domain& domain, fi_info* info, fid_ep** handle, void* context) {
  if (info == nullptr || info->ep_attr == nullptr || info->ep_attr->type != FI_EP_RDM) return -FI_EINVAL;
  try {
    return open_object<Endpoint>(handle, domain, *info, context);
  } catch (const Error& failure) {
    // libfabric's log is silent by default and MPI prints only the number, but this names the remedy.
    std::fprintf(stderr, "sluice: %s\n", failure.what());
    throw;
  }
}

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : DomainObject(domain, FI_CLASS_EP, endpoint_base_ops, context),
      caps_(with_implied(info.caps)),
      fences_((caps_ & FI_FENCE) != 0 && (caps_ & FI_SEND) != 0),
      atomic_order_(info.tx_attr != nullptr && (info.tx_attr->msg_order & atomic_orders) != 0),
      registry_(domain.registry()) {
  if (info.tx_attr != nullptr) sends_.op_flags = info.tx_attr->op_flags & send_op_flags;
  if (info.rx_attr != nullptr) receives_.op_flags = info.rx_attr->op_flags & receive_op_flags;
  ops = table(endpoint_ops);
  cm = table(connection_ops);
  msg = table(untagged_ops);
  tagged = table(tagged_ops);
  rma = table(rma_ops);
  atomic = table(atomic_ops);
  collective = table(collective_ops);
}

Endpoint::~Endpoint() {
  exposures_.reset();
  bindings_.clear();
  // An injected write has no completion to wait for, so its caller may close at once.
  if (writes_.enabled) endpoint_.flush(any_peer, after(closing_time)).wait();
  // Before the operations go, whose lists and copies Sluice may still be reading.
  const Errc cause = endpoint_.close();
  if (cause != Errc::ok) log_loss("closed with messages undelivered: ", cause);
}

int Endpoint::bind(struct fid* handle, std::uint64_t flags) {
  if (handle == nullptr) return -FI_EINVAL;
  if (enabled_) return -FI_EOPBADSTATE;
  switch (handle->fclass) {
    case FI_CLASS_AV: {
      auto& addresses = object_of<AddressVector>(handle);
      if (peers_ || &addresses.lock() != &lock()) return -FI_EINVAL;
      peers_.emplace(addresses, endpoint_, (caps_ & FI_SOURCE) != 0);
      return 0;
    }
    case FI_CLASS_CQ:
      return bind_queue(object_of<CompletionQueue>(handle), flags);
    case FI_CLASS_CNTR:
      return bind_counter(object_of<Counter>(handle), flags);
    case FI_CLASS_EQ:  // it has nothing to hear
      return 0;
    default:
      return -FI_EINVAL;
  }
}

int Endpoint::bind_queue(CompletionQueue& queue, std::uint64_t flags) {
  if ((flags & ~(FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0) return -FI_EBADFLAGS;
  const std::uint64_t taken =
      (sends_.queue != nullptr ? FI_SEND : 0) | (receives_.queue != nullptr ? FI_RECV : 0);
  if ((flags & taken) != 0 || !queue.guarded_by(lock())) return -FI_EINVAL;
  bindings_.emplace_back(queue, *this);
  const auto take = [&](Direction& direction) {
    direction.queue = &queue;
    if ((flags & FI_SELECTIVE_COMPLETION) != 0) direction.unselective = 0;
  };
  if ((flags & FI_SEND) != 0) take(sends_);
  if ((flags & FI_RECV) != 0) take(receives_);
  return 0;
}

int Endpoint::bind_counter(Counter& counter, std::uint64_t flags) {
  if ((flags & ~(message_directions | origin_caps | target_caps)) != 0) return -FI_EBADFLAGS;
  const std::array<std::pair<std::uint64_t, Counter**>, 6> places{
      {{FI_SEND, &sends_.counter},
       {FI_RECV, &receives_.counter},
       {FI_READ, &reads_.counter},
       {FI_WRITE, &writes_.counter},
       {FI_REMOTE_READ, &remote_counters_.reads},
       {FI_REMOTE_WRITE, &remote_counters_.writes}}};
  const auto taken = [&](const auto& place) {
    return (flags & place.first) != 0 && *place.second != nullptr;
  };
  if (std::ranges::any_of(places, taken) || !counter.guarded_by(lock())) return -FI_EINVAL;
  bindings_.emplace_back(counter, *this);
  for (const auto& [flag, place] : places) {
    if ((flags & flag) != 0) *place = &counter;
  }
  return 0;
}

int Endpoint::control(int command, void* argument) {
  if (command == FI_ENABLE) return enable();
  if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG) return -FI_ENOSYS;
  return argument != nullptr ? access_op_flags(command, *static_cast<std::uint64_t*>(argument)) : -FI_EINVAL;
}

int Endpoint::enable() {
  if (enabled_) return 0;
  if (!peers_) return -FI_ENOAV;
  if (((caps_ & (FI_SEND | origin_caps)) != 0 && sends_.queue == nullptr) ||
      ((caps_ & FI_RECV) != 0 && receives_.queue == nullptr)) {
    return -FI_ENOCQ;
  }
  if ((caps_ & target_caps) != 0) exposures_.emplace(registry_, *this, endpoint_, caps_, remote_counters_);
  reads_.queue = writes_.queue = sends_.queue;
  sends_.enabled = (caps_ & FI_SEND) != 0;
  receives_.enabled = (caps_ & FI_RECV) != 0;
  reads_.enabled = (caps_ & FI_READ) != 0;
  writes_.enabled = (caps_ & FI_WRITE) != 0;
  enabled_ = true;
  return 0;
}

int Endpoint::access_op_flags(int command, std::uint64_t& flags) {
  const std::uint64_t which = flags & (FI_SEND | FI_RECV);
  if (which != FI_SEND && which != FI_RECV) return -FI_EINVAL;
  Direction& direction = which == FI_SEND ? sends_ : receives_;
  if (command == FI_GETOPSFLAG) {
    flags = direction.op_flags;
    return 0;
  }
  if ((flags & ~which & ~(which == FI_SEND ? send_op_flags : receive_op_flags)) != 0) return -FI_EBADFLAGS;
  direction.op_flags = flags & ~which;
  return 0;
}

int Endpoint::name(void* address, std::size_t* size) {
  return copy_address(endpoint_.address(), address, *size) ? 0 : -FI_ETOOSMALL;
}

int Endpoint::get_option(int level, int option, void* value, std::size_t* size) {
  if (level != FI_OPT_ENDPOINT || option != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
  if (std::exchange(*size, sizeof(std::size_t)) < sizeof(std::size_t)) return -FI_ETOOSMALL;
  *static_cast<std::size_t*>(value) = multi_receive_.minimum_room();
  return 0;
}

int Endpoint::set_option(int level, int option, const void* value, std::size_t size) {
  if (level != FI_OPT_ENDPOINT || option != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
  if (size != sizeof(std::size_t)) return -FI_EINVAL;
  multi_receive_.set_minimum_room(*static_cast<const std::size_t*>(value));
  return 0;
}

ssize_t Endpoint::cancel(void* context) {
  const Operation* operation = operations_.find(context);
  if (operation == nullptr) return -FI_ENOENT;
  if (!multi_receive_.cancel(*operation)) endpoint_.cancel(operation->ticket);
  return 0;
}

// A caller that relies on automatic progress only ever tries again, so this polls.
bool Endpoint::must_wait_for_fence(Peer peer) {
  if (!fences_.clear(peer)) progress();
  return !fences_.clear(peer);
}

inline void Endpoint::complete_outgoing(const Direction& direction, Operation& operation,
                                        const Status& status) {
  const Entry entry{{operation.context, operation.flags & ~FI_COMPLETION}};
  if (status.ok()) [[likely]] {
    if ((operation.flags & FI_COMPLETION) != 0) direction.queue->push() = entry;
    direction.count();
  } else {
    direction.fail(entry, status.error);
  }
  fences_.ended(status.peer);
  operations_.release(operation);
}

inline void Endpoint::complete_receive(Operation& operation, const Status& status) {
  const auto describe = [&] {
    Entry entry = describe_message(operation.context, operation.flags, status);
    entry.fields.buf = operation.buffer;
    return entry;
  };
  if (status.ok()) [[likely]] {
    // The application's record of it has gone cold if many were posted, and it will look there next.
    __builtin_prefetch(operation.context);
    if ((operation.flags & FI_COMPLETION) != 0) receives_.queue->push() = describe();
    receives_.count();
  } else {
    Entry entry = describe();
    const bool truncated = status.error == Errc::truncated;
    entry.fields.len = truncated ? operation.capacity : 0;
    entry.overflow = truncated ? status.size - operation.capacity : 0;
    receives_.fail(entry, status.error);
  }
  operations_.release(operation);
  if (operation.part_of != nullptr) [[unlikely]]
    multi_receive_.arrived(*std::exchange(operation.part_of, nullptr));
}

void Endpoint::complete_other(const Completion& completion) {
  const Status& status = completion.status;
  if (completion.kind == Completion::Kind::departure) {
    if (status.error != Errc::peer_closed) log_loss("a peer is gone: ", status.error);
  } else if (completion.kind != Completion::Kind::notice) {
    Operation& operation = Operation::of(completion.context);
    complete_outgoing(direction_of(operation.flags), operation, status);
  } else if (receives_.queue != nullptr) {
    const auto tag = static_cast<std::uint64_t>(status.tag);
    const std::uint64_t flags =
        ((tag & atomic_notice) != 0 ? FI_ATOMIC : FI_RMA) | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
    receives_.queue->push() = {{nullptr, flags, tag & ~atomic_notice, nullptr, status.immediate.value_or(0)},
                               peers_ ? peers_->index_of(status.peer) : FI_ADDR_NOTAVAIL};
  }
}

std::size_t Endpoint::progress() {
  accesses_since_poll_ = 0;
  if (multi_receive_.waiting()) multi_receive_.serve();
  const std::size_t count = endpoint_.poll(completions_);
  if (count != 0) complete({completions_.data(), count});
  return exposures_ ? count + exposures_->count() : count;
}

[[gnu::noinline]] void Endpoint::complete(std::span<const Completion> completions) {
  for (const Completion& completion : completions) {
    if (completion.kind == Completion::Kind::receive) {
      complete_receive(Operation::of(completion.context), completion.status);
    } else if (completion.kind == Completion::Kind::send) {
      complete_outgoing(sends_, Operation::of(completion.context), completion.status);
    } else {
      complete_other(completion);
    }
  }
}

bool Endpoint::arm() {
  // Looking comes after arming, so that nothing can arrive unseen between the two.
  const bool quiet = endpoint_.arm();
  if (progress() == 0 && quiet) return true;
  // Other threads may sleep on the descriptor too, and this call may have used up the wake that was theirs.
  for (const Binding& binding : bindings_) binding.waitable().wake();
  if (exposures_) exposures_->wake_counters();
  return false;
}

}  // namespace sluice::provider
