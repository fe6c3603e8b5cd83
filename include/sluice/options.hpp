// The choices that an endpoint and a send offer. The defaults suit nearly everyone.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sluice/types.hpp"

namespace sluice {

// What is left unset comes from the environment variable named beside it.
struct Options {
  // SLUICE_SOCKET: the daemon to attach to. With neither a socket nor rails, a daemon at the default
  // socket is used if there is one, and an embedded engine if not.
  std::string socket;
  // SLUICE_RAILS: the embedded engine's rails, such as "udp:eth1".
  std::vector<std::string> rails;
  // The embedded engine's UDP port. 0 takes any, or one from SLUICE_PORTS.
  std::uint16_t port = 0;
  // SLUICE_SAME_HOST: whether endpoints on one host talk directly. They do by default.
  std::optional<bool> same_host;
  // SLUICE_TIMEOUT, in seconds: how long a silent peer is given, 10 s by default; 0 is for ever.
  // Behind a daemon, the daemon's own setting governs connections.
  std::optional<std::chrono::milliseconds> timeout;
  // Memory for messages that arrive before their receive. Past it, senders keep their payloads.
  std::size_t unexpected_bytes = std::size_t{128} << 20;
  // How many such messages may wait. Senders are held back long before that, unless a receive needs a later
  // message of theirs; one that would have to pass the limit for that is failed with too_many_unexpected.
  std::size_t unexpected_messages = std::size_t{4} << 20;
  // SLUICE_KEY_FILE: the cluster key that an embedded engine encrypts with, from `sluice keygen`. A daemon
  // uses its own, and is refused if it has none.
  std::string key_file{};
};

struct SendOptions {
  bool synchronous = false;  // complete only once a receive has matched the message
  bool delivered = false;    // complete only once the message has reached the peer's endpoint
  Lane lane{};
  std::optional<std::uint64_t> immediate{};  // a word that the receiver finds in its Status
  Deadline deadline = never;
};

}  // namespace sluice
