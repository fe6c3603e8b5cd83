#include "sluice/endpoint.hpp"

#include <absl/strings/escaping.h>

#include "client/session.hpp"

namespace sluice {

using Call = client::Session::Call;
using matching::Report;

namespace {

std::string quoted(std::string_view text) {
  return '"' + absl::Utf8SafeCHexEscape({text.data(), std::min(text.size(), 2 * max_name_size)}) + '"';
}

void check_name(std::string_view name, std::string_view token) {
  if (name.empty() || name.size() > max_name_size) {
    fail(Errc::invalid_argument, "the name {} must have 1 to {} bytes", quoted(name), max_name_size);
  }
  if (token.size() > max_name_size)
    fail(Errc::invalid_argument, "a token may have {} bytes at most", max_name_size);
}

bool needs_no_answer(const SendOptions& options) { return !options.synchronous && !options.delivered; }

Status status_of_send(Peer peer, Tag tag, const ConstBuffer& message, const SendOptions& options) {
  return {.peer = peer, .tag = tag, .size = message.size(), .immediate = options.immediate};
}

std::optional<Message> look_for(client::Session& session, const Call& call, Peer source,
                                const Filter& filter) {
  if (std::optional<Message> found = call->probe(source, filter)) return found;
  if (session.progress() == 0) session.idle();
  return call->probe(source, filter);
}

}  // namespace

void Endpoint::Closer::operator()(client::Session* session) const noexcept {
  if (session->inherited()) return;
  session->close();
  delete session;
}

Endpoint::Endpoint(const Options& options) : session_(new client::Session(client::Settings(options))) {}
Endpoint::Endpoint(Endpoint&&) noexcept = default;
Endpoint& Endpoint::operator=(Endpoint&&) noexcept = default;
Endpoint::~Endpoint() = default;

Errc Endpoint::close() { return session_ == nullptr || session_->inherited() ? Errc::ok : session_->close(); }

Address Endpoint::address() const { return to_address(session_->locator()); }

Peer Endpoint::self() const { return session_->self(); }

Peer Endpoint::connect(const Address& address) {
  const Call call(*session_);
  if (call->halted() != Errc::ok) fail(call->halted(), "cannot connect: {}", describe(call->halted()));
  return call->connect(to_locator(address));
}

void Endpoint::disconnect(Peer peer) {
  const Call call(*session_);
  call->disconnect(peer);
  call->advance();
}

void Endpoint::publish(std::string_view name, std::string_view token) {
  check_name(name, token);
  const Call call(*session_);
  const Cookie question = session_->new_question();
  session_->home().publish(name, token, question);
  const Errc error = session_->await_answer(question).error;
  if (error != Errc::ok) fail(error, "cannot publish {}: {}", quoted(name), describe(error));
}

void Endpoint::unpublish(std::string_view name) {
  check_name(name, {});
  const Call call(*session_);
  session_->home().unpublish(name);
  session_->progress();
}

Peer Endpoint::resolve(std::string_view where, std::string_view token) {
  const std::size_t slash = where.find('/');
  if (slash == std::string_view::npos) {
    fail(Errc::invalid_argument, "{} is not HOST[:PORT]/NAME; write it like 10.0.0.2/echo", quoted(where));
  }
  const std::string_view name = where.substr(slash + 1);
  check_name(name, token);
  const NetAddress node = resolve_host(where.substr(0, slash), default_port);

  const Call call(*session_);
  const Cookie question = session_->new_question();
  session_->home().lookup(node, name, token, session_->timeout(), question);
  const auto [error, locator] = session_->await_answer(question);
  if (error == Errc::peer_unreachable) {
    fail(error, "nothing answers at {}; check that it runs, and that UDP gets through", to_string(node));
  }
  if (error != Errc::ok) fail(error, "cannot resolve {}: {}", quoted(where), describe(error));
  return call->connect(locator);
}

Request Endpoint::send(Peer peer, Tag tag, ConstBuffer message, const SendOptions& options) {
  Request request;
  const Call call(*session_);
  if (needs_no_answer(options) && call->send_directly(peer, tag, message, options)) {
    request.status_ = status_of_send(peer, tag, message, options);
    session_->sent(message.size());
  } else {
    request.follow(*session_, call->send(Report::request, {}, peer, tag, message, options));
  }
  return request;
}

Request Endpoint::receive(Peer source, Filter filter, Buffer buffer, Deadline deadline) {
  Request request;
  const Call call(*session_);
  request.follow(*session_, call->receive(Report::request, {}, source, filter, buffer, deadline));
  return request;
}

Request Endpoint::receive(const Message& message, Buffer buffer) {
  Request request;
  const Call call(*session_);
  request.follow(*session_, call->receive(Report::request, {}, message.id, buffer));
  return request;
}

Errc Endpoint::try_send(Peer peer, Tag tag, const ConstBuffer& message, const SendOptions& options) {
  if (message.size() > try_send_limit) return Errc::invalid_argument;
  const Call call(*session_);
  const Errc result = call->send_directly(peer, tag, message, options)
                          ? Errc::ok
                          : call->try_send(peer, tag, message, options);
  if (result == Errc::ok) session_->sent(message.size());
  return result;
}

std::optional<Status> Endpoint::probe(Peer source, Filter filter) {
  const Call call(*session_);
  const std::optional<Message> found = look_for(*session_, call, source, filter);
  return found ? std::optional(found->status) : std::nullopt;
}

std::optional<Message> Endpoint::claim(Peer source, Filter filter) {
  const Call call(*session_);
  const std::optional<Message> found = look_for(*session_, call, source, filter);
  if (found && found->status.ok()) call->claim(found->id);
  return found;
}

void Endpoint::discard(const Message& message) {
  const Call call(*session_);
  call->discard(message.id);
}

Ticket Endpoint::post_send(Context context, Peer peer, Tag tag, ConstBuffer message,
                           const SendOptions& options) {
  const Call call(*session_);
  if (!needs_no_answer(options) || !call->send_directly(peer, tag, message, options)) {
    return call->send(Report::completion, context, peer, tag, message, options);
  }
  call->complete_send(context) = status_of_send(peer, tag, message, options);
  session_->sent(message.size());
  return {};
}

Ticket Endpoint::post_receive(Context context, Peer source, const Filter& filter, const Buffer& buffer,
                              Deadline deadline) {
  return Call(*session_)->post_receive(context, source, filter, buffer, deadline);
}

Ticket Endpoint::post_receive(Context context, const Message& message, Buffer buffer) {
  return Call(*session_)->receive(Report::completion, context, message.id, buffer);
}

void Endpoint::cancel(Ticket ticket) {
  const Call call(*session_);
  call->cancel(ticket);
}

std::size_t Endpoint::poll(std::span<Completion> completions) {
  client::Session& session = *session_;
  const Call call(session);
  std::size_t work = 0;
  const std::size_t count = call->completions().pop_after(completions, [&] { work = session.progress(); });
  if (work + count == 0) session.idle();
  return count;
}

std::size_t Endpoint::wait(std::span<Completion> completions, Deadline limit) {
  const Call call(*session_);
  session_->progress();
  session_->wait(limit, [&] { return !call->completions().empty() || call->halted() != Errc::ok; });
  return call->completions().pop(completions);
}

int Endpoint::descriptor() const {
  const Call call(*session_);
  return session_->descriptor();
}

bool Endpoint::arm() {
  const Call call(*session_);
  return session_->arm();
}

Memory Endpoint::allocate(std::size_t size) {
  const Call call(*session_);
  return size == 0 ? Memory() : session_->home().allocate(size);
}

std::string Endpoint::carrier(Peer peer) const { return Call(*session_)->carrier(peer); }

Statistics Endpoint::statistics() const {
  const Call call(*session_);
  return session_->statistics();
}

void Request::follow(client::Session& session, Ticket ticket) {
  ticket_ = ticket;
  if (!session.exchange().collect(ticket, status_)) session_ = &session;
}

void Request::cancel() {
  if (session_ != nullptr) {
    const Call call(*session_);
    call->cancel(ticket_);
  }
}

bool Request::finish_by(Deadline limit) {
  client::Session& session = *session_;
  const Call call(session);
  return session.wait(limit, [&] {
    if (session_ != nullptr && call->collect(ticket_, status_)) session_ = nullptr;
    return session_ == nullptr;
  });
}

void Request::abandon() noexcept {
  client::Session& session = *std::exchange(session_, nullptr);
  if (session.inherited()) return;
  const Call call(session);
  call->abandon(ticket_);
}

}  // namespace sluice
