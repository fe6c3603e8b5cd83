// Endpoint's one-sided calls.
#include "client/session.hpp"
#include "sluice/endpoint.hpp"

namespace sluice {

using Call = client::Session::Call;
using matching::Report;

namespace {

[[gnu::always_inline]] inline void post_access(client::Session& session, Context context, rma::Step& step,
                                               const Target& target, const AccessOptions& options) {
  const Call call(session);
  if (call->access_at_once({rma::Owner::Kind::completion, raw(context)}, step, target, options) != Errc::ok) {
    call->access(Report::completion, context, step, target, options);
  }
  session.sent(step.size);
}

[[gnu::always_inline]] inline Errc try_access(client::Session& session, rma::Step& step, const Target& target,
                                              const AccessOptions& options) {
  const std::size_t size = step.has_compare() ? 2 * step.size : step.size;
  if (size > Endpoint::try_send_limit || rma::fetches(step.verb) || !rma::is_plain(target, options))
    return Errc::invalid_argument;
  const Call call(session);
  const Errc result = call->access_at_once({}, step, target, options);
  if (result == Errc::ok) session.sent(step.size);
  return result;
}

}  // namespace

Region Endpoint::expose(Buffer memory, const RegionOptions& options) {
  if (memory.in_pieces())
    fail(Errc::invalid_argument, "a region is one piece of memory; expose each piece apart");
  if (options.base + memory.size() < options.base) {
    fail(Errc::invalid_argument, "a region of {} bytes cannot start at offset {}", memory.size(),
         options.base);
  }
  const Key key = options.key ? *options.key : Key{random_id()};
  check_memory(memory);
  // Atomics are the CPU's.
  const Rights rights =
      memory.on_device() ? static_cast<Rights>(raw(options.rights) & ~raw(Rights::atomic)) : options.rights;
  const Exposure region{memory.data(), memory.size(), options.base, rights, options.tally, memory.kind()};
  const Call call(*session_);
  const Bytes bytes(memory.data(), memory.size());
  std::optional<Backing> backing = session_->home().backing(bytes);
  const bool to_pin = !backing && !options.remappable && !memory.on_device();  // allocations are already
  if (!call->expose(key, region, std::move(backing),
                    to_pin ? session_->home().keep_pinned(bytes) : nullptr)) {
    fail(Errc::key_in_use, "the key {} already names a region of this endpoint; close that first", raw(key));
  }
  return {*session_, key};
}

void Region::close() noexcept {
  client::Session* const session = std::exchange(session_, nullptr);
  if (session == nullptr || session->inherited()) return;
  const Call call(*session);
  call->withdraw(key_);
}

Request Endpoint::put(const Target& target, ConstBuffer bytes, const AccessOptions& options) {
  Request request;
  const Call call(*session_);
  request.follow(*session_, call->access(Report::request, {}, rma::put_step(bytes), target, options));
  session_->sent(bytes.size());
  return request;
}

Request Endpoint::get(const Target& target, Buffer bytes, const AccessOptions& options) {
  Request request;
  const Call call(*session_);
  request.follow(*session_, call->access(Report::request, {}, rma::get_step(bytes), target, options));
  session_->sent(0);
  return request;
}

Request Endpoint::accumulate(const Target& target, const Update& update, const AccessOptions& options) {
  Request request;
  const rma::Step step = rma::update_step(update);
  const Call call(*session_);
  request.follow(*session_, call->access(Report::request, {}, step, target, options));
  session_->sent(step.size);
  return request;
}

Request Endpoint::flush(Peer peer, Deadline deadline) {
  Request request;
  const Call call(*session_);
  request.follow(*session_, call->flush(Report::request, {}, peer, deadline));
  return request;
}

void Endpoint::fence(Peer peer) { Call(*session_)->fence(peer); }

void Endpoint::post_put(Context context, const Target& target, const ConstBuffer& bytes,
                        const AccessOptions& options) {
  rma::Step step = rma::put_step(bytes);
  post_access(*session_, context, step, target, options);
}

void Endpoint::post_get(Context context, const Target& target, const Buffer& bytes,
                        const AccessOptions& options) {
  rma::Step step = rma::get_step(bytes);
  post_access(*session_, context, step, target, options);
}

void Endpoint::post_accumulate(Context context, const Target& target, const Update& update,
                               const AccessOptions& options) {
  rma::Step step = rma::update_step(update);
  post_access(*session_, context, step, target, options);
}

void Endpoint::post_flush(Context context, Peer peer, Deadline deadline) {
  Call(*session_)->flush(Report::completion, context, peer, deadline);
}

Errc Endpoint::try_put(const Target& target, const ConstBuffer& bytes, const AccessOptions& options) {
  rma::Step step = rma::put_step(bytes);
  return try_access(*session_, step, target, options);
}

Errc Endpoint::try_accumulate(const Target& target, const Update& update, const AccessOptions& options) {
  rma::Step step = rma::update_step(update);
  return try_access(*session_, step, target, options);
}

}  // namespace sluice
