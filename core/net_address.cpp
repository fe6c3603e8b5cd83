#include "core/net_address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>

#include <charconv>
#include <memory>

#include "core/bytes.hpp"
#include "core/error.hpp"

namespace sluice {

std::string to_string(Ipv4 ip) {
  const std::uint32_t bits = raw(ip);
  return fmt::format("{}.{}.{}.{}", bits >> 24, bits >> 16 & 0xff, bits >> 8 & 0xff, bits & 0xff);
}

std::string to_string(NetAddress address) {
  return fmt::format("{}:{}", to_string(address.ip), address.port);
}

std::optional<Ipv4> parse_ipv4(std::string_view text) {
  in_addr parsed{};
  if (inet_pton(AF_INET, std::string(text).c_str(), &parsed) != 1) return std::nullopt;
  return Ipv4{ntohl(parsed.s_addr)};
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  if (error != std::errc{} || end != text.data() + text.size() || port == 0) return std::nullopt;
  return port;
}

NetAddress resolve_host(std::string_view text, std::uint16_t fallback_port) {
  const std::size_t colon = text.find(':');
  const std::string host(text.substr(0, colon));
  const auto port = colon == std::string_view::npos ? fallback_port : parse_port(text.substr(colon + 1));
  if (!port || host.empty()) {
    fail(Errc::invalid_argument, "'{}' is not HOST[:PORT]; give an IPv4 host, and a port from 1 to 65535",
         text);
  }
  addrinfo hints{};
  hints.ai_family = AF_INET;
  hints.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    fail(Errc::invalid_argument, "cannot find host '{}': {}; check the name, or give its IPv4 address", host,
         gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  return {Ipv4{ntohl(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_addr.s_addr)}, *port};
}

}  // namespace sluice
