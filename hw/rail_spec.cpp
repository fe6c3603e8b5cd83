#include "hw/rail_spec.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <charconv>
#include <vector>

#include "core/bytes.hpp"
#include "core/error.hpp"

namespace sluice::hw {
namespace {

constexpr auto npos = std::string_view::npos;

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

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

Ipv4 parse_gateway(std::string_view text, std::optional<Subnet> own) {
  const auto gateway = parse_ipv4(text);
  if (!gateway)
    fail(Errc::invalid_argument, "'{}' is not an address; write it like gateway=10.0.0.254", text);
  if (!own)
    fail(Errc::invalid_argument, "a gateway is for a rail with its own address; add one like @10.0.0.1/24");
  if (!own->contains(*gateway) || *gateway == own->ip) {
    fail(Errc::invalid_argument, "gateway {} is not another host of {}/{}; name a router on that subnet",
         to_string(*gateway), to_string(own->ip), own->prefix);
  }
  return *gateway;
}

template <class Number>
Number parse_within(std::string_view text, Number least, Number most, std::string_view what,
                    std::string_view example) {
  const auto number = parse_number<Number>(text);
  if (!number || *number < least || *number > most) {
    fail(Errc::invalid_argument, "'{}' is not {} from {} to {}; write it like {}", text, what, least, most,
         example);
  }
  return *number;
}

// The sign is required, since a bare 0.5 could mean either a half or half of one percent.
double parse_percentage(std::string_view name, std::string_view text) {
  const auto percent =
      text.ends_with('%') ? parse_number<double>(text.substr(0, text.size() - 1)) : std::nullopt;
  if (percent && *percent >= 0 && *percent <= 100) return *percent / 100;
  fail(Errc::invalid_argument, "'{}' is not a percentage; write it like {}=0.5%", text, name);
}

// False if it is not one that all drivers share.
bool take_option(std::string_view text, RailSpec& spec) {
  const std::size_t equals = text.find('=');
  const std::string name = absl::AsciiStrToLower(std::string(text.substr(0, equals)));
  const std::string_view value = equals == npos ? "" : text.substr(equals + 1);
  if (name == "gateway") {
    spec.gateway = parse_gateway(value, spec.address);
  } else if (name == "mtu") {
    spec.mtu = parse_within<std::uint16_t>(value, 540, 65535, "an MTU", "mtu=9000");
  } else if (name == "vlan") {
    spec.vlan = parse_within<std::uint16_t>(value, 1, 4094, "a VLAN", "vlan=100");
  } else if (name == "dscp") {
    spec.dscp = parse_within<std::uint8_t>(value, 0, 63, "a DSCP value", "dscp=26");
  } else if (name == "loss") {
    spec.faults.loss = parse_percentage(name, value);
  } else if (name == "duplicate") {
    spec.faults.duplicate = parse_percentage(name, value);
  } else if (name == "reorder") {
    spec.faults.reorder = parse_percentage(name, value);
  } else if (name == "corrupt") {
    spec.faults.corrupt = parse_percentage(name, value);
  } else if (name == "seed") {
    spec.faults.seed = parse_within<std::uint64_t>(value, 0, UINT64_MAX, "a seed", "seed=7");
  } else {
    return false;
  }
  return true;
}

[[noreturn]] void refuse_option(std::string_view text) {
  fail(Errc::invalid_argument,
       "'{}' is not an option; use gateway=ADDRESS, mtu=, vlan=, dscp=, loss=, duplicate=, reorder=, "
       "corrupt= or seed=",
       text);
}

std::vector<std::string> split_at_commas(std::string_view text) {
  return absl::StrSplit(std::string(text), ',');
}

}  // namespace

std::optional<Subnet> parse_subnet(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto ip = parse_ipv4(text.substr(0, slash));
  if (!ip || slash == npos) return std::nullopt;
  const auto prefix = parse_number<std::uint8_t>(text.substr(slash + 1));
  if (!prefix || *prefix > 32) return std::nullopt;
  return Subnet{*ip, *prefix};
}

RailSpec parse_rail_spec(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view rest = colon == npos ? "" : text.substr(colon + 1);
  const std::size_t at = rest.rfind('@');
  const std::vector<std::string> device = split_at_commas(rest.substr(0, at));
  RailSpec spec{.driver = absl::AsciiStrToLower(std::string(text.substr(0, colon))),
                .device = device.front()};
  if (spec.driver.empty() || spec.device.empty()) {
    fail(Errc::invalid_argument, "it is not DRIVER:DEVICE[@ADDRESS/PREFIX]; write it like udp:eth1");
  }
  if (at != npos) {
    const std::vector<std::string> parts = split_at_commas(rest.substr(at + 1));
    spec.address = parse_address(parts.front());
    for (const std::string& option : std::span(parts).subspan(1)) {
      if (!take_option(option, spec)) refuse_option(option);
    }
  }
  for (const std::string& argument : std::span(device).subspan(1)) {
    if (!take_option(argument, spec)) spec.device += ',' + argument;
  }
  return spec;
}

std::map<std::string, std::string> arguments_of(const std::string& device) {
  const std::vector<std::string> parts = split_at_commas(device);
  std::map<std::string, std::string> arguments;
  for (const std::string& part : std::span(parts).subspan(1)) {
    arguments.insert(std::pair<std::string, std::string>(absl::StrSplit(part, absl::MaxSplits('=', 1))));
  }
  return arguments;
}

void refuse_arguments(const std::string& device) {
  const std::vector<std::string> parts = split_at_commas(device);
  if (parts.size() > 1) refuse_option(parts[1]);
}

}  // namespace sluice::hw
