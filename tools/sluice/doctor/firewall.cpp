// Follows every way that the packet could take. A match that is not understood may go either way, so a port
// is called open or blocked only when it is so for every sender.
#include "tools/sluice/doctor/firewall.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace sluice::doctor {
namespace {

using Json = nlohmann::json;

enum class Truth { no, maybe, yes };

Truth truth(bool value) { return value ? Truth::yes : Truth::no; }

// The ends that the packet may come to in a chain.
struct Fates {
  bool accepted = false;
  bool dropped = false;
  bool returned = false;
};

class Walk {
 public:
  Walk(const Json& objects, const std::string& interface, std::uint16_t port)
      : objects_(objects), interface_(interface), port_(port) {}

  // nftables refuses loops, so this ends.
  [[nodiscard]] Fates through(const Json& table, const Json& chain) const {
    Fates fates;
    for (const Json& object : objects_) {
      const Json* const rule = find(object, "rule", table);
      if (rule != nullptr && rule->at("chain") == chain && decides(*rule, fates)) return fates;
    }
    fates.returned = true;
    return fates;
  }

 private:
  static const Json* find(const Json& object, const char* kind, const Json& table) {
    if (!object.contains(kind)) return nullptr;
    const Json& found = object[kind];
    return found.at("family") == table.at("family") && found.at("table") == table.at("table") ? &found
                                                                                              : nullptr;
  }

  // Whether no packet gets past the rule.
  bool decides(const Json& rule, Fates& fates) const {
    Truth applies = Truth::yes;
    for (const Json& statement : rule.value("expr", Json::array())) {
      if (statement.contains("match")) {
        applies = std::min(applies, matches(statement["match"], rule));
        if (applies == Truth::no) return false;
      } else if (statement.contains("vmap")) {
        return decides_by_map(statement["vmap"], rule, fates) && applies == Truth::yes;
      } else if (statement.contains("limit") || is_iptables(statement, "match")) {
        applies = Truth::maybe;
      } else if (obey(statement, rule, fates)) {
        return applies == Truth::yes;
      }
    }
    return false;
  }

  bool decides_by_map(const Json& map, const Json& rule, Fates& fates) const {
    if (!map.at("data").contains("set")) fates.accepted = fates.dropped = true;
    for (const Json& entry : map.at("data").contains("set") ? map["data"]["set"] : Json::array()) {
      const Truth chosen = matches({{"op", "=="}, {"left", map.at("key")}, {"right", entry.at(0)}}, rule);
      if (chosen != Truth::no && obey(entry.at(1), rule, fates) && chosen == Truth::yes) return true;
    }
    return false;
  }

  static bool is_iptables(const Json& statement, const char* type) {
    return statement.contains("xt") &&
           (statement["xt"].is_null() || statement["xt"].value("type", "") == type);
  }

  // Whether the statement ends the packet's way through this chain.
  bool obey(const Json& statement, const Json& rule, Fates& fates) const {
    if (statement.contains("accept")) return fates.accepted = true;
    if (statement.contains("return")) return fates.returned = true;
    if (statement.contains("drop") || statement.contains("reject") ||
        (is_iptables(statement, "target") && statement["xt"].value("name", "") == "REJECT")) {
      return fates.dropped = true;
    }
    const bool jump = statement.contains("jump");
    if (!jump && !statement.contains("goto")) return false;
    const Fates there = through(rule, statement.front().at("target"));
    fates.accepted |= there.accepted;
    fates.dropped |= there.dropped;
    fates.returned |= !jump && there.returned;
    return !jump || !there.returned;
  }

  [[nodiscard]] Truth matches(const Json& match, const Json& rule) const {
    const Json& left = match.at("left");
    const auto field = [&](const char* kind, const char* key) {
      return left.contains(kind) ? left[kind].value(key, "") : "";
    };
    const std::string header = field("payload", "protocol");
    for (const char* other : {"tcp", "icmp", "icmpv6", "igmp", "sctp", "ip6"}) {
      if (header == other) return Truth::no;
    }
    Json value;
    if (field("payload", "field") == "dport") value = port_;
    if (field("payload", "field") == "protocol" || field("meta", "key") == "l4proto") value = "udp";
    if (field("meta", "key") == "iifname" || field("meta", "key") == "iif") value = interface_;
    if (field("meta", "key") == "nfproto") value = "ipv4";
    if (field("ct", "key") == "state") value = "new";

    const Truth equal = value.is_null() ? Truth::maybe : holds(match.at("right"), value, rule);
    if (equal == Truth::maybe || match.at("op") == "==" || match.at("op") == "in") return equal;
    return match.at("op") == "!=" ? truth(equal == Truth::no) : Truth::maybe;
  }

  [[nodiscard]] Truth holds(const Json& set, const Json& value, const Json& rule) const {
    if (set.is_array()) {
      Truth any = Truth::no;
      for (const Json& element : set) any = std::max(any, holds(element, value, rule));
      return any;
    }
    if (set.contains("set")) return holds(set["set"], value, rule);
    if (set.contains("range")) return truth(set["range"].at(0) <= value && value <= set["range"].at(1));
    if (set.is_string() && set.get<std::string>().starts_with('@')) {
      for (const Json& object : objects_) {
        const Json* const named = find(object, "set", rule);
        if (named == nullptr || named->at("name") != set.get<std::string>().substr(1)) continue;
        return holds(named->value("elem", Json::array()), value, rule);
      }
    }
    if (set.is_string() != value.is_string() || set.is_object()) return Truth::maybe;
    if (!set.is_string() || !set.get<std::string>().ends_with('*')) return truth(set == value);
    const std::string pattern = set;
    return truth(value.get<std::string>().starts_with(pattern.substr(0, pattern.size() - 1)));
  }

  const Json& objects_;
  const std::string& interface_;
  std::uint16_t port_;
};

}  // namespace

Passage follow_packet(const std::string& ruleset, const std::string& interface, std::uint16_t port) {
  // Warnings come before it.
  const Json objects = Json::parse(ruleset.substr(ruleset.find('{'))).at("nftables");
  Passage passage;
  for (const Json& object : objects) {
    const Json chain = object.value("chain", Json::object());
    const std::string family = chain.value("family", "");
    const std::string hook = chain.value("hook", "");
    if ((family != "ip" && family != "inet") || (hook != "input" && hook != "prerouting")) continue;
    Fates fates = Walk(objects, interface, port).through(chain, chain.at("name"));
    (chain.value("policy", "") == "drop" ? fates.dropped : fates.accepted) |= fates.returned;
    const auto verdict = fates.accepted ? Passage::Verdict::uncertain : Passage::Verdict::blocked;
    if (!fates.dropped || verdict <= passage.verdict) continue;
    passage = {verdict, fmt::format("{} {} {}", family, chain.value("table", ""), chain.value("name", ""))};
  }
  return passage;
}

}  // namespace sluice::doctor
