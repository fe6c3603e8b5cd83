#include "config/site.hpp"

#include <absl/strings/match.h>
#include <net/if.h>

#include <algorithm>

#include "config/file.hpp"
#include "core/error.hpp"

namespace sluice::config {
namespace {

std::optional<std::string> for_an_application(const std::string& rail) {
  const std::string dpdk = "dpdk:";
  if (!absl::StartsWithIgnoreCase(rail, dpdk)) return rail;
  const std::string device = rail.substr(dpdk.size(), rail.find_first_of("@,") - dpdk.size());
  if (device.size() >= IF_NAMESIZE || if_nametoindex(device.c_str()) == 0) return std::nullopt;
  return "udp:" + device;
}

}  // namespace

Site read_site() {
  const std::optional<std::string> path = find_file();
  if (!path) return {};
  const toml::table table = read_file(*path);
  const auto refuse = [&](const toml::node& value, std::string_view key, std::string_view wanted) {
    fail(Errc::invalid_argument, "{}:{}: {}: expected {}", *path, value.source().begin.line, key, wanted);
  };
  const auto text = [&](const toml::node& value, std::string_view key) {
    if (!value.is_string()) refuse(value, key, "a string; put the value in quotes");
    return value.as_string()->get();
  };

  // A misspelt key_file would otherwise mean sending in the clear.
  for (const auto& [key, value] : table) {
    if (std::ranges::count(keys, key.str()) != 0) continue;
    fail(Errc::invalid_argument, "{}:{}: {}: unknown key; run `sluiced --check`", *path,
         key.source().begin.line, key.str());
  }

  Site site;
  if (const toml::node* socket = table.get("socket")) site.socket = text(*socket, "socket");
  if (const toml::node* key_file = table.get("key_file")) site.key_file = text(*key_file, "key_file");
  if (const toml::node* rails = table.get("rails")) {
    if (!rails->is_array()) refuse(*rails, "rails", R"(a list, such as ["udp:eth1"])");
    for (const toml::node& rail : *rails->as_array()) {
      if (auto usable = for_an_application(text(rail, "rails"))) site.rails.push_back(std::move(*usable));
    }
    site.rails_are_the_daemons = site.rails.empty() && !rails->as_array()->empty();
  }
  return site;
}

}  // namespace sluice::config
