// The C API: messages, requests and completions.
#include <algorithm>
#include <array>

#include "capi/convert.hpp"

using namespace sluice;
using namespace sluice::capi;

static_assert(SLUICE_KIND_NOTICE == static_cast<int>(Completion::Kind::notice));

namespace {

SendOptions from_c(const sluice_send_options& options) {
  return {options.synchronous, options.delivered, Lane{options.lane},
          word_if(options.has_immediate, options.immediate), deadline_of(options.deadline)};
}

Filter filter_of(std::uint64_t tag, const sluice_receive_options& options) {
  return {Tag{tag}, ~options.ignore, Lane{options.lane}};
}

Message from_c(const sluice_message& message) {
  const sluice_status& status = message.status;
  return {Message::Id{message.id},
          {static_cast<Errc>(status.error), status.may_have_taken_effect, Peer{status.peer}, Tag{status.tag},
           status.size, word_if(status.has_immediate, status.immediate)}};
}

void hand_over(Ticket ticket, sluice_ticket* to) {
  if (to != nullptr) *to = static_cast<sluice_ticket>(ticket);
}

bool hand_over(const std::optional<Status>& status, sluice_status* to) {
  if (status && to != nullptr) *to = to_c(*status);
  return status.has_value();
}

template <class Take>
sluice_error collect(Needed needed, sluice_completion* to, std::size_t room, std::size_t* count,
                     const Take& take) {
  static thread_local std::array<Completion, 64> batch;  // made once, since most polls find nothing
  return guard(needed, [&] {
    array_of(to, room);
    const std::size_t found = take(std::span(batch).first(std::min(room, batch.size())));
    for (const Completion& one : std::span(batch).first(found)) {
      *to++ = {static_cast<sluice_kind>(one.kind), static_cast<std::uint64_t>(one.context), to_c(one.status)};
    }
    if (count != nullptr) *count = found;
  });
}

}  // namespace

sluice_error sluice_finish(sluice_request* request, sluice_status* status) {
  const std::unique_ptr<sluice_request> owned(request);
  sluice_status ended{};
  sluice_request_wait_until(request, SLUICE_NEVER, &ended);
  if (status != nullptr) *status = ended;
  return to_c(static_cast<Errc>(ended.error));
}

bool sluice_request_wait_until(sluice_request* request, sluice_deadline limit, sluice_status* status) {
  std::optional<Status> ended;
  const sluice_error error = guard({request}, [&] { ended = request->wait_until(deadline_of(limit)); });
  return hand_over(error == SLUICE_OK ? ended : Status{.error = static_cast<Errc>(error)}, status);
}

bool sluice_request_test(sluice_request* request, sluice_status* status) {
  return sluice_request_wait_until(request, INT64_MIN, status);
}

void sluice_request_cancel(sluice_request* request) {
  guard({request}, [&] { request->cancel(); });
}

void sluice_request_free(sluice_request* request) { delete request; }

sluice_error sluice_send(sluice_endpoint* endpoint, sluice_peer peer, uint64_t tag, const void* data,
                         size_t size, const sluice_send_options* options, sluice_request** request) {
  const auto& how = or_default(options);
  return follow({endpoint}, request, [&] {
    return endpoint->send(Peer{peer}, Tag{tag}, buffer_of(data, size, how), from_c(how));
  });
}

sluice_error sluice_try_send(sluice_endpoint* endpoint, sluice_peer peer, uint64_t tag, const void* data,
                             size_t size, const sluice_send_options* options) {
  const auto& how = or_default(options);
  return guard({endpoint}, [&] {
    return endpoint->try_send(Peer{peer}, Tag{tag}, buffer_of(data, size, how), from_c(how));
  });
}

sluice_error sluice_receive(sluice_endpoint* endpoint, sluice_peer source, uint64_t tag, void* data,
                            size_t size, const sluice_receive_options* options, sluice_request** request) {
  const auto& how = or_default(options);
  return follow({endpoint}, request, [&] {
    return endpoint->receive(Peer{source}, filter_of(tag, how), buffer_of(data, size, how),
                             deadline_of(how.deadline));
  });
}

sluice_error sluice_probe(sluice_endpoint* endpoint, sluice_peer source, uint64_t tag,
                          const sluice_receive_options* options, sluice_status* status) {
  return guard({endpoint}, [&] {
    return hand_over(endpoint->probe(Peer{source}, filter_of(tag, or_default(options))), status)
               ? Errc::ok
               : Errc::would_block;
  });
}

sluice_error sluice_claim(sluice_endpoint* endpoint, sluice_peer source, uint64_t tag,
                          const sluice_receive_options* options, sluice_message* message) {
  return guard({endpoint, message}, [&] {
    const std::optional<Message> found = endpoint->claim(Peer{source}, filter_of(tag, or_default(options)));
    if (found) *message = {static_cast<std::uint64_t>(found->id), to_c(found->status)};
    return found ? Errc::ok : Errc::would_block;
  });
}

sluice_error sluice_receive_claimed(sluice_endpoint* endpoint, const sluice_message* message, void* data,
                                    size_t size, const sluice_receive_options* options,
                                    sluice_request** request) {
  return follow({endpoint, message}, request, [&] {
    return endpoint->receive(from_c(*message), buffer_of(data, size, or_default(options)));
  });
}

sluice_error sluice_discard(sluice_endpoint* endpoint, const sluice_message* message) {
  return guard({endpoint, message}, [&] { endpoint->discard(from_c(*message)); });
}

sluice_error sluice_post_send(sluice_endpoint* endpoint, uint64_t context, sluice_peer peer, uint64_t tag,
                              const void* data, size_t size, const sluice_send_options* options,
                              sluice_ticket* ticket) {
  const auto& how = or_default(options);
  return guard({endpoint}, [&] {
    hand_over(
        endpoint->post_send(Context{context}, Peer{peer}, Tag{tag}, buffer_of(data, size, how), from_c(how)),
        ticket);
  });
}

sluice_error sluice_post_receive(sluice_endpoint* endpoint, uint64_t context, sluice_peer source,
                                 uint64_t tag, void* data, size_t size, const sluice_receive_options* options,
                                 sluice_ticket* ticket) {
  const auto& how = or_default(options);
  return guard({endpoint}, [&] {
    hand_over(endpoint->post_receive(Context{context}, Peer{source}, filter_of(tag, how),
                                     buffer_of(data, size, how), deadline_of(how.deadline)),
              ticket);
  });
}

sluice_error sluice_post_receive_claimed(sluice_endpoint* endpoint, uint64_t context,
                                         const sluice_message* message, void* data, size_t size,
                                         const sluice_receive_options* options, sluice_ticket* ticket) {
  return guard({endpoint, message}, [&] {
    hand_over(endpoint->post_receive(Context{context}, from_c(*message),
                                     buffer_of(data, size, or_default(options))),
              ticket);
  });
}

sluice_error sluice_cancel(sluice_endpoint* endpoint, sluice_ticket ticket) {
  return guard({endpoint}, [&] { endpoint->cancel(Ticket{ticket}); });
}

sluice_error sluice_poll(sluice_endpoint* endpoint, sluice_completion* completions, size_t room,
                         size_t* count) {
  return collect({endpoint}, completions, room, count,
                 [&](std::span<Completion> batch) { return endpoint->poll(batch); });
}

sluice_error sluice_wait(sluice_endpoint* endpoint, sluice_completion* completions, size_t room,
                         sluice_deadline limit, size_t* count) {
  return collect({endpoint}, completions, room, count,
                 [&](std::span<Completion> batch) { return endpoint->wait(batch, deadline_of(limit)); });
}

sluice_error sluice_descriptor(const sluice_endpoint* endpoint, int* descriptor) {
  return guard({endpoint, descriptor}, [&] { *descriptor = endpoint->descriptor(); });
}

sluice_error sluice_arm(sluice_endpoint* endpoint, bool* may_sleep) {
  return guard({endpoint, may_sleep}, [&] { *may_sleep = endpoint->arm(); });
}
