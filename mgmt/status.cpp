#include "mgmt/status.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "dataplane/engine.hpp"

namespace sluice::mgmt {
namespace {

using Json = nlohmann::ordered_json;

double seconds_since(Instant start) {
  return std::chrono::duration<double>(std::chrono::floor<std::chrono::milliseconds>(Clock::now() - start))
      .count();
}

Json with(Json object, const ReadingList& readings) {
  for (const Reading& reading : readings) {
    const std::string name = reading.name;
    const auto count = static_cast<std::uint64_t>(reading.value);
    if (reading.kind == Reading::Kind::durations) continue;
    if (reading.kind == Reading::Kind::drops) {
      object["dropped_frames"] = object.value("dropped_frames", std::uint64_t{0}) + count;
      object["dropped_" + name] = count;
    } else if (name.ends_with("_seconds")) {
      object[absl::StrReplaceAll(name, {{"_seconds", "_s"}})] = reading.value;
    } else {
      object[name] = count;
    }
  }
  return object;
}

Json describe_rail(const Readings& readings, std::size_t index) {
  const RailReadings& rail = readings.rails[index];
  const Json object{{"name", rail.name},
                    {"driver", rail.info->driver},
                    {"device", rail.info->device},
                    {"address", to_string(rail.info->address)},
                    {"prefix", rail.info->prefix},
                    {"frame_size", rail.info->frame_size},
                    {"receive_bytes", rail.info->receive_bytes},
                    {"hugepages", rail.info->hugepages},
                    {"numa_node", rail.info->numa_node}};
  ReadingList traffic;
  for (std::size_t core = 0; core < readings.cores.size(); ++core)
    add_to(traffic, readings.of_traffic(index, core));
  return with(with(object, readings.of_rail(index)), traffic);
}

Json describe(const ClientStatus& client, const Readings& readings) {
  return {{"pid", client.pid},
          {"uid", client.uid},
          {"id", client.id},
          {"attached_s", seconds_since(client.since)},
          {"engine", client.engine},
          {"core", readings.cores[client.engine]},
          {"channels", client.channels},
          {"shared_bytes", client.shared_bytes},
          {"tx_bytes", client.tx_bytes},
          {"rx_bytes", client.rx_bytes}};
}

Json describe(const dataplane::PathReport& path, hw::Core core, const Readings& readings) {
  return {{"address", to_string(path.remote)},
          {"rail", readings.rails[path.rail].name},
          {"connection", fmt::format("{}/{}", core, path.connection)},
          {"up", path.up},
          {"tx_bytes", path.tx_bytes},
          {"rx_bytes", path.rx_bytes},
          {"tx_frames", path.tx_frames},
          {"retransmitted_frames", path.retransmitted_frames},
          {"round_trip_s", std::chrono::duration<double>(path.round_trip).count()},
          {"window", path.window},
          {"frame_size", path.frame_size}};
}

}  // namespace

std::string StatusPage::to_json(std::span<const ClientStatus> clients,
                                std::span<const std::vector<dataplane::PathReport>> paths) const {
  Json object = with(
      {{"version", SLUICE_VERSION},
       {"pid", getpid()},
       {"uptime_s", seconds_since(started)},
       {"socket", settings.socket},
       {"metrics", settings.metrics ? Json(to_string(*settings.metrics)) : Json()},
       {"key_file",
        settings.key_file.empty() ? Json() : Json(std::filesystem::absolute(settings.key_file).string())},
       {"polling_cores", fmt::to_string(fmt::join(polling_cores, ","))},
       {"spinning", !settings.cores.empty()}},
      readings.of_daemon());
  ReadingList engines;
  for (std::size_t core = 0; core < readings.cores.size(); ++core) add_to(engines, readings.of_core(core));
  std::erase_if(engines,
                [](const Reading& reading) { return std::string_view(reading.name).ends_with("_seconds"); });
  object = with(std::move(object), engines);

  object.erase("clients");  // the list takes the place of their number
  for (const char* list : {"rails", "cores", "users", "peers", "clients"}) object[list] = Json::array();
  for (std::size_t rail = 0; rail < readings.rails.size(); ++rail)
    object["rails"].push_back(describe_rail(readings, rail));
  for (std::size_t core = 0; core < readings.cores.size(); ++core) {
    object["cores"].push_back(with({{"cpu", readings.cores[core]}}, readings.of_core(core)));
    if (core >= paths.size()) continue;
    for (const dataplane::PathReport& path : paths[core]) {
      // The rail after the last leads to this daemon's own engines, which are not peers.
      if (path.rail >= readings.rails.size()) continue;
      object["peers"].push_back(describe(path, readings.cores[core], readings));
    }
  }
  for (const UserReadings& user : readings.of_users())
    object["users"].push_back(with({{"uid", user.uid}}, user.readings));
  for (const ClientStatus& client : clients) object["clients"].push_back(describe(client, readings));
  // A path need not be UTF-8.
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace sluice::mgmt
