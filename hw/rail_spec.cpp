#include "hw/rail_spec.hpp"

#include <charconv>

#include "core/bytes.hpp"
#include "core/error.hpp"

namespace sluice::hw {
namespace {

constexpr auto npos = std::string_view::npos;

// Not "this network", multicast or reserved, nor the number or broadcast address of its subnet.
bool names_a_host(Subnet address) {
  const std::uint32_t first_byte = raw(address.ip) >> 24;
  if (first_byte == 0 || first_byte >= 224) return false;
  if (address.prefix >= 31) return true;
  const std::uint32_t host_mask = ~std::uint32_t{0} >> address.prefix;
  const std::uint32_t host = raw(address.ip) & host_mask;
  return host != 0 && host != host_mask;
}

Subnet parse_address(std::string_view text) {
  const auto address = parse_subnet(text);
  if (!address) {
    fail(Errc::invalid_argument, "'{}' is not ADDRESS/PREFIX; write it like @10.0.0.1/24", text);
  }
  if (!names_a_host(*address)) {
    fail(Errc::invalid_argument, "{} is not the address of a host; give this rail's own, like @10.0.0.1/24",
         text);
  }
  return *address;
}

Ipv4 parse_gateway(std::string_view text, Subnet own) {
  constexpr std::string_view key = "gateway=";
  const auto gateway = text.starts_with(key) ? parse_ipv4(text.substr(key.size())) : std::nullopt;
  if (!gateway) {
    fail(Errc::invalid_argument, "'{}' is not a gateway; write it like @10.0.0.1/24,gateway=10.0.0.254",
         text);
  }
  if (!own.contains(*gateway) || *gateway == own.ip) {
    fail(Errc::invalid_argument, "gateway {} is not another host of {}/{}; name a router on that subnet",
         to_string(*gateway), to_string(own.ip), own.prefix);
  }
  return *gateway;
}

}  // namespace

std::optional<Subnet> parse_subnet(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto ip = parse_ipv4(text.substr(0, slash));
  if (!ip || slash == npos) return std::nullopt;
  std::uint8_t prefix = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + slash + 1, last, prefix);
  if (error != std::errc{} || end != last || prefix > 32) return std::nullopt;
  return Subnet{*ip, prefix};
}

RailSpec parse_rail_spec(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view rest = colon == npos ? "" : text.substr(colon + 1);
  const std::size_t at = rest.rfind('@');
  RailSpec spec{.driver = std::string(text.substr(0, colon)), .device = std::string(rest.substr(0, at))};
  if (spec.driver.empty() || spec.device.empty()) {
    fail(Errc::invalid_argument, "it is not DRIVER:DEVICE[@ADDRESS/PREFIX]; write it like udp:eth1");
  }
  if (at == npos) return spec;

  const std::string_view suffix = rest.substr(at + 1);
  const std::size_t comma = suffix.find(',');
  const Subnet address = parse_address(suffix.substr(0, comma));
  spec.address = address;
  if (comma != npos) spec.gateway = parse_gateway(suffix.substr(comma + 1), address);
  return spec;
}

}  // namespace sluice::hw
