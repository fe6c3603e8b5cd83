// Checks of what a running daemon has counted.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tools/sluice/doctor/checks.hpp"

namespace sluice::doctor {
namespace {

using Json = nlohmann::json;

// Of frames, once there have been enough to tell.
double share(const Json& object, const char* part, const char* whole) {
  const double frames = object.value(whole, 0.0);
  return frames < 1000 ? 0 : object.value(part, 0.0) / frames;
}

void check_rail(const Json& rail, Findings& findings) {
  const std::string name = rail.at("name");
  if (rail.value("link_down", 0) != 0) {
    findings.push_back(
        {Level::problem, "traffic", name + " has no link", "check its cable and its switch port"});
  }
  if (const double dropped = share(rail, "dropped_receive_overflow", "rx_frames"); dropped > 0.001) {
    findings.push_back({Level::warning, "traffic",
                        fmt::format("{} had no room for {:.1f}% of arriving frames", name, dropped * 100),
                        "give the daemon cores of its own with `cores`, or more of them"});
  }
  if (const auto corrupt = rail.value("dropped_corrupt", std::uint64_t{0}); corrupt != 0) {
    findings.push_back({Level::warning, "traffic",
                        fmt::format("{} received {} damaged frames", name, corrupt),
                        "find their sender with `sluice capture`, and check its version and its NIC"});
  }
}

void check_peer(const Json& peer, Findings& findings) {
  const std::string path =
      fmt::format("the path to {} on {}", peer.value("address", ""), peer.value("rail", ""));
  if (!peer.value("up", true)) {
    findings.push_back(
        {Level::warning, "traffic", path + " is down", "check that host's link, and the routes to it"});
  }
  if (const double lost = share(peer, "retransmitted_frames", "tx_frames"); lost > 0.01) {
    findings.push_back({Level::warning, "traffic",
                        fmt::format("{} loses {:.1f}% of frames", path, lost * 100),
                        "look for errors with `ethtool -S` at both ends, and on the switch ports between"});
  }
}

}  // namespace

void check_traffic(const Json& status, Findings& findings) {
  const std::size_t before = findings.size();
  for (const Json& rail : status.at("rails")) check_rail(rail, findings);
  for (const Json& peer : status.value("peers", Json::array())) check_peer(peer, findings);
  if (findings.size() == before)
    findings.push_back({Level::ok, "traffic", "no link is down or losing frames"});
}

}  // namespace sluice::doctor
