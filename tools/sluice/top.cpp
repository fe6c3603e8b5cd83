#include "tools/sluice/top.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "tools/sluice/daemon_socket.hpp"
#include "tools/sluice/pace.hpp"
#include "tools/sluice/text.hpp"

namespace sluice::tools {
namespace {

using Json = nlohmann::json;

// One object of the status, now and a moment ago.
struct Row {
  const Json* now;
  const Json* before;  // null if it is new
  double seconds;

  [[nodiscard]] double level(const char* field) const { return now->value(field, 0.0); }

  [[nodiscard]] double rate(const char* field) const {
    const double earlier = before == nullptr ? 0 : before->value(field, 0.0);
    return (level(field) - (level(field) < earlier ? 0 : earlier)) / seconds;  // a restart counts from 0
  }

  [[nodiscard]] double percent(const char* part, const char* whole) const {
    return rate(whole) == 0 ? 0 : 100 * rate(part) / rate(whole);
  }

  [[nodiscard]] double megabits(const char* field) const { return rate(field) * 8 / 1e6; }
  [[nodiscard]] double traffic() const { return rate("tx_bytes") + rate("rx_bytes"); }
  [[nodiscard]] double resent() const { return percent("retransmitted_frames", "tx_frames"); }
  [[nodiscard]] std::string text(const char* field) const { return printable(now->value(field, "")); }
};

// A process chooses its own name, so it may hold anything.
std::string command_of(int pid) {
  std::ifstream file(fmt::format("/proc/{}/comm", pid));
  std::string name;
  std::getline(file, name);
  return printable(name);
}

class Screen {
 public:
  Screen(const Json& now, const Json& before, double seconds, std::size_t most_rows)
      : now_(now), before_(before), seconds_(seconds), most_rows_(most_rows) {}

  void print() const {
    fmt::print("sluiced {}, up {:.0f} s: {} clients, {} connections, {} channels, {:.0f} credit stalls/s\n",
               now_.value("version", ""), now_.value("uptime_s", 0.0), now_.at("clients").size(),
               now_.value("connections", 0), now_.value("channels", 0),
               Row{&now_, &before_, seconds_}.rate("credit_stalls"));
    print_rails();
    print_cores();
    print_peers();
    print_clients();
  }

 private:
  void print_rails() const {
    fmt::print("\n{:22} {:>10} {:>10} {:>11} {:>11} {:>8} {:>8}  LINK\n", "RAIL", "TX Mbit/s", "RX Mbit/s",
               "TX frames/s", "RX frames/s", "RESENT%", "DROPS/s");
    for (const Row& rail : rows("rails", {"name", "address"})) {
      fmt::print("{:22} {:10.1f} {:10.1f} {:11.0f} {:11.0f} {:8.2f} {:8.0f}  {}\n", rail.text("name"),
                 rail.megabits("tx_bytes") + rail.megabits("rdma_tx_bytes"),
                 rail.megabits("rx_bytes") + rail.megabits("rdma_rx_bytes"), rail.rate("tx_frames"),
                 rail.rate("rx_frames"), rail.resent(), rail.rate("dropped_frames"),
                 rail.level("link_down") != 0 ? "down" : "up");
    }
  }

  void print_cores() const {
    fmt::print("\n{:6} {:>7} {:>10} {:>12} {:>16}\n", "CORE", "BUSY%", "POLLS/s", "WITH WORK%",
               "LONGEST POLL us");
    for (const Row& core : rows("cores", {"cpu"})) {
      fmt::print("{:<6} {:7.1f} {:10.0f} {:12.1f} {:16.0f}\n", core.level("cpu"), 100 * core.rate("busy_s"),
                 core.rate("polls"), core.percent("busy_polls", "polls"), core.level("longest_poll_s") * 1e6);
    }
  }

  // Those in trouble come first, since a slow link carries little and would drop off the list.
  void print_peers() const {
    fmt::print("\n{:22} {:>10} {:>10} {:>8} {:>8} {:>6}  {:4}  RAIL\n", "PEER", "TX Mbit/s", "RX Mbit/s",
               "RESENT%", "RTT us", "FRAME", "PATH");
    const auto up = [](const Row& peer) { return peer.now->value("up", true); };
    print_first(
        rows("peers", {"address", "rail", "connection"}),
        [&](const Row& peer) { return std::tuple(!up(peer), peer.resent() >= 1, peer.traffic()); },
        [&](const Row& peer) {
          fmt::print("{:22} {:10.1f} {:10.1f} {:8.2f} {:8.0f} {:6}  {:4}  {}\n", peer.text("address"),
                     peer.megabits("tx_bytes"), peer.megabits("rx_bytes"), peer.resent(),
                     peer.level("round_trip_s") * 1e6, peer.level("frame_size"), up(peer) ? "up" : "down",
                     peer.text("rail"));
        });
  }

  void print_clients() const {
    fmt::print("\n{:10} {:>11} {:>10} {:>10} {:>8} {:>10}  COMMAND\n", "CLIENT", "UID", "TX Mbit/s",
               "RX Mbit/s", "CHANNELS", "SHARED MiB");
    print_first(rows("clients", {"pid", "id"}), std::mem_fn(&Row::traffic), [](const Row& client) {
      fmt::print("{:<10} {:11} {:10.1f} {:10.1f} {:8} {:10.0f}  {}\n", client.level("pid"),
                 client.level("uid"), client.megabits("tx_bytes"), client.megabits("rx_bytes"),
                 client.level("channels"), client.level("shared_bytes") / (1 << 20),
                 command_of(client.now->value("pid", 0)));
    });
  }

  void print_first(std::vector<Row> list, const auto& rank, const auto& print_row) const {
    std::ranges::stable_sort(list, std::greater{}, rank);
    for (std::size_t index = 0; index < std::min(list.size(), most_rows_); ++index) print_row(list[index]);
    if (list.size() > most_rows_) fmt::print("and {} more\n", list.size() - most_rows_);
  }

  [[nodiscard]] std::vector<Row> rows(const char* list, std::initializer_list<const char*> identity) const {
    const auto key_of = [&](const Json& object) {
      std::string key;
      for (const char* field : identity) key += object.value(field, Json()).dump() + ' ';
      return key;
    };
    std::map<std::string, const Json*> earlier;
    for (const Json& object : before_.at(list)) earlier[key_of(object)] = &object;
    std::vector<Row> found;
    for (const Json& object : now_.at(list)) found.push_back({&object, earlier[key_of(object)], seconds_});
    return found;
  }

  const Json& now_;
  const Json& before_;
  double seconds_;
  std::size_t most_rows_;
};

}  // namespace

void run_top(const TopSettings& settings) {
  const std::string socket = daemon_socket(settings.socket);
  const bool terminal = isatty(STDOUT_FILENO) != 0;
  Json before = Json::parse(status_across_upgrades(socket));
  Instant then = Clock::now();
  StopSignal::watch();
  for (std::uint64_t shown = 0; settings.count == 0 || shown < settings.count; ++shown) {
    if (!sleep_until(then + from_seconds(settings.interval))) return;
    Json status = Json::parse(status_across_upgrades(socket));
    const Instant now = Clock::now();
    fmt::print("{}", terminal ? "\x1b[H\x1b[2J" : shown == 0 ? "" : "\n");
    Screen(status, before, std::chrono::duration<double>(now - then).count(), settings.rows).print();
    if (std::fflush(stdout) != 0) return;
    before = std::move(status);
    then = now;
  }
}

}  // namespace sluice::tools
