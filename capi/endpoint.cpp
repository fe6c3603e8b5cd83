// The C API: errors, endpoints, peers and memory.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <sstream>

#include "capi/convert.hpp"

using namespace sluice;
using namespace sluice::capi;

static_assert(SLUICE_DEVICE_FAILURE == static_cast<int>(last_errc), "sluice.h lacks an error");
static_assert(SLUICE_ADDRESS_SIZE == Address::size && SLUICE_TRY_LIMIT == Endpoint::try_send_limit &&
              SLUICE_DEFAULT_PORT == default_port);

namespace {

thread_local const char* last_error = "";
thread_local char last_line[512];

std::string_view text_of(const char* text) { return text == nullptr ? "" : text; }

Options from_c(const sluice_options& given) {
  Options options{.socket = std::string(text_of(given.socket)), .port = given.port};
  std::istringstream rails{std::string(text_of(given.rails))};
  options.rails.assign(std::istream_iterator<std::string>(rails), {});
  if (given.same_host != 0) options.same_host = given.same_host > 0;
  if (given.timeout_ms != 0)
    options.timeout = std::chrono::milliseconds(std::max<std::int64_t>(given.timeout_ms, 0));
  if (given.unexpected_bytes != 0) options.unexpected_bytes = given.unexpected_bytes;
  if (given.unexpected_messages != 0) options.unexpected_messages = given.unexpected_messages;
  options.key_file = text_of(given.key_file);
  return options;
}

Address from_c(const sluice_address& address) {
  return Address::from_bytes(std::as_bytes(std::span(address.bytes)));
}

void copy_out(const Address& from, sluice_address* to) {
  std::memcpy(to->bytes, from.bytes().data(), Address::size);
}

Errc copy_out(const std::string& text, char* to, std::size_t room) {
  if (text.size() >= room) return Errc::truncated;
  std::memcpy(to, text.c_str(), text.size() + 1);
  return Errc::ok;
}

sluice_traffic counts_of(const Traffic& traffic) {
  return {traffic.messages_sent, traffic.bytes_sent, traffic.messages_received, traffic.bytes_received,
          traffic.accesses};
}

}  // namespace

sluice_error capi::remember(Errc error) noexcept {
  last_error = describe(error).data();  // a literal
  return static_cast<sluice_error>(error);
}

sluice_error capi::remember(Errc error, const char* line) noexcept {
  std::snprintf(last_line, sizeof last_line, "%s", line);
  last_error = last_line;
  return static_cast<sluice_error>(error);
}

void capi::refuse_null_argument(const char* function) {
  throw Error(Errc::invalid_argument, std::string(function) + " was given a null handle, value or output");
}

void capi::refuse_null_data(std::size_t count) {
  throw Error(Errc::invalid_argument,
              "a null pointer was given a length of " + std::to_string(count) + "; give 0, or the memory");
}

const char* sluice_describe(sluice_error error) { return describe(static_cast<Errc>(error)).data(); }

const char* sluice_last_error() { return last_error; }

sluice_deadline sluice_after(int64_t nanoseconds) {
  const std::int64_t now = std::chrono::nanoseconds(after({}).time_since_epoch()).count();
  return nanoseconds > INT64_MAX - now ? sluice_deadline{SLUICE_NEVER}
                                       : now + std::max<std::int64_t>(nanoseconds, 0);
}

sluice_error sluice_address_parse(const char* text, sluice_address* address) {
  return guard({address}, [&] { copy_out(Address::parse(text_of(text)), address); });
}

sluice_error sluice_address_format(const sluice_address* address, char text[SLUICE_ADDRESS_TEXT_SIZE]) {
  return guard({address, text},
               [&] { return copy_out(from_c(*address).to_string(), text, SLUICE_ADDRESS_TEXT_SIZE); });
}

sluice_error sluice_open(const sluice_options* options, sluice_endpoint** endpoint) {
  return guard({endpoint}, [&] { *endpoint = new sluice_endpoint(from_c(or_default(options))); });
}

sluice_error sluice_close(sluice_endpoint* endpoint) {
  const std::unique_ptr<sluice_endpoint> owned(endpoint);
  return guard({}, [&] { return owned ? owned->close() : Errc::ok; });
}

sluice_error sluice_own_address(const sluice_endpoint* endpoint, sluice_address* address) {
  return guard({endpoint, address}, [&] { copy_out(endpoint->address(), address); });
}

sluice_error sluice_self(const sluice_endpoint* endpoint, sluice_peer* peer) {
  return guard({endpoint, peer}, [&] { *peer = static_cast<sluice_peer>(endpoint->self()); });
}

sluice_error sluice_connect(sluice_endpoint* endpoint, const sluice_address* address, sluice_peer* peer) {
  return guard({endpoint, address, peer},
               [&] { *peer = static_cast<sluice_peer>(endpoint->connect(from_c(*address))); });
}

sluice_error sluice_disconnect(sluice_endpoint* endpoint, sluice_peer peer) {
  return guard({endpoint}, [&] { endpoint->disconnect(Peer{peer}); });
}

sluice_error sluice_publish(sluice_endpoint* endpoint, const char* name, const char* token) {
  return guard({endpoint}, [&] { endpoint->publish(text_of(name), text_of(token)); });
}

sluice_error sluice_unpublish(sluice_endpoint* endpoint, const char* name) {
  return guard({endpoint}, [&] { endpoint->unpublish(text_of(name)); });
}

sluice_error sluice_resolve(sluice_endpoint* endpoint, const char* where, const char* token,
                            sluice_peer* peer) {
  return guard({endpoint, peer},
               [&] { *peer = static_cast<sluice_peer>(endpoint->resolve(text_of(where), text_of(token))); });
}

sluice_error sluice_allocate(sluice_endpoint* endpoint, size_t size, sluice_memory** memory) {
  return guard({endpoint, memory}, [&] { *memory = new sluice_memory{endpoint->allocate(size)}; });
}

void* sluice_memory_data(const sluice_memory* memory) { return memory == nullptr ? nullptr : memory->data(); }

size_t sluice_memory_size(const sluice_memory* memory) { return memory == nullptr ? 0 : memory->size(); }

void sluice_memory_free(sluice_memory* memory) { delete memory; }

sluice_error sluice_check_memory(const void* data, size_t size, bool cuda) {
  return guard({}, [&] { check_memory(buffer_of(data, size, cuda)); });
}

sluice_error sluice_copy_memory(void* to, bool to_cuda, const void* from, bool from_cuda, size_t size) {
  return guard({},
               [&] { return copy_memory(buffer_of(to, size, to_cuda), buffer_of(from, size, from_cuda)); });
}

sluice_error sluice_get_statistics(const sluice_endpoint* endpoint, sluice_statistics* statistics) {
  return guard({endpoint, statistics}, [&] {
    const Statistics own = endpoint->statistics();
    *statistics = {counts_of(own.self),     counts_of(own.same_host), counts_of(own.engine),    own.attached,
                   own.frames_sent,         own.frames_received,      own.frames_retransmitted, own.peers,
                   own.unexpected_messages, own.unexpected_bytes};
  });
}

sluice_error sluice_carrier(const sluice_endpoint* endpoint, sluice_peer peer, char* name, size_t room) {
  return guard({endpoint, name}, [&] { return copy_out(endpoint->carrier(Peer{peer}), name, room); });
}
