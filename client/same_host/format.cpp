#include "client/same_host/format.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace sluice::client::same_host {

ipc::SocketName socket_name(EndpointId endpoint) {
  return ipc::SocketName::abstract(fmt::format("sluice-1-{}-{:016x}", geteuid(), raw(endpoint)));
}

std::uint64_t proof_of(const Hello& hello, const Secret& secret) {
  static_assert(std::has_unique_object_representations_v<Hello>);
  return keyed_hash(secret, std::as_bytes(std::span(&hello, 1)).first(offsetof(Hello, proof)));
}

}  // namespace sluice::client::same_host
