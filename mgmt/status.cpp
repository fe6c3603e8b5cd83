#include "mgmt/status.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

namespace sluice::mgmt {
namespace {

using Json = nlohmann::ordered_json;

double seconds_since(Instant start) {
  return std::chrono::duration<double>(std::chrono::floor<std::chrono::milliseconds>(Clock::now() - start))
      .count();
}

void add(Json& object, std::span<const Reading> readings) {
  for (const Reading& reading : readings) object[reading.name] = reading.value();
}

Json describe(const RailReadings& rail) {
  Json object{{"name", rail.name},
              {"driver", rail.info->driver},
              {"device", rail.info->device},
              {"address", to_string(rail.info->address)},
              {"frame_size", rail.info->frame_size},
              {"receive_bytes", rail.info->receive_bytes},
              {"hugepages", rail.info->hugepages},
              {"numa_node", rail.info->numa_node}};
  add(object, rail.readings);
  return object;
}

Json describe(const ClientStatus& client) {
  return {
      {"pid", client.pid},       {"uid", client.uid},           {"attached_s", seconds_since(client.since)},
      {"engine", client.engine}, {"channels", client.channels}, {"shared_bytes", client.shared_bytes}};
}

}  // namespace

std::string StatusPage::to_json(std::span<const ClientStatus> clients) const {
  Json object{{"version", SLUICE_VERSION},
              {"pid", getpid()},
              {"uptime_s", seconds_since(started)},
              {"socket", settings.socket},
              {"metrics", settings.metrics ? Json(to_string(*settings.metrics)) : Json()},
              {"polling_cores", fmt::to_string(fmt::join(polling_cores, ","))},
              {"spinning", !settings.cores.empty()}};
  add(object, readings.daemon);
  object["rails"] = Json::array();
  for (const RailReadings& rail : readings.rails) object["rails"].push_back(describe(rail));
  object["clients"] = Json::array();  // in place of their number
  for (const ClientStatus& client : clients) object["clients"].push_back(describe(client));
  // A path need not be UTF-8.
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace sluice::mgmt
