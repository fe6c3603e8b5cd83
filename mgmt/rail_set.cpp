#include "mgmt/rail_set.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dataplane/wire/format.hpp"
#include "hw/rails.hpp"

namespace sluice::mgmt {
namespace {

hw::RailRequest request_for(const Settings& settings, std::span<const int> inherited = {}) {
  return {.ports = {settings.port, settings.port},
          .queues = static_cast<std::uint16_t>(settings.engines()),
          .queue_byte = offsetof(dataplane::FrameHeader, engine),
          .inherited = inherited,
          .open_ahead = true};
}

// Addresses that clients have given out name a rail, a port and an engine.
void check(const Settings& settings, const Terms& terms) {
  const auto require_same = [](const char* what, const auto& running, const auto& own) {
    if (running == own) return;
    fail(Errc::invalid_argument,
         "a takeover cannot change {} from {} to {}; use the running daemon's, or restart it instead", what,
         running, own);
  };
  const auto listed = [](const auto& rails) { return fmt::to_string(fmt::join(rails, " ")); };
  require_same("the version of the wire protocol", terms.wire_version, dataplane::wire_version);
  const auto on_or_off = [](bool on) { return std::string_view(on ? "on" : "off"); };
  require_same("encryption (--key-file)", on_or_off(terms.key_generation != 0),
               on_or_off(!settings.key_file.empty()));
  require_same("the port", terms.port, settings.port);
  require_same("the number of polling cores", terms.engines, settings.engines());
  if (!settings.rails.empty()) require_same("the rails", listed(terms.rails), listed(settings.rails));
  require_intact(!terms.rails.empty() && terms.inherited.size() == terms.rails.size());
}

}  // namespace

std::vector<int> bound_sockets(std::span<const hw::Queues> rails) {
  std::vector<int> all;
  for (const hw::Queues& rail : rails) {
    for (const auto& queue : rail) std::ranges::copy(queue->bound_sockets(), std::back_inserter(all));
  }
  return all;
}

RailSet::RailSet(const Settings& settings) : settings_(settings), specs_(settings.rails) {
  for (const std::string& spec : specs_) rails_.push_back(hw::open_queues(spec, request_for(settings)));
  if (specs_.empty()) {
    const hw::RailInfo& info = rails_.emplace_back(hw::open_best_rail(request_for(settings))).front()->info();
    specs_.push_back(info.driver + ':' + info.device);
  }
  numa_node_ = rails_.front().front()->info().numa_node;
}

RailSet::RailSet(const Settings& settings, const Terms& terms, std::span<const int> sockets)
    : settings_(settings), specs_(terms.rails), rails_(specs_.size()), numa_node_(terms.numa_node) {
  check(settings, terms);
  for (std::size_t index = 0; index < specs_.size(); ++index) {
    if (terms.inherited[index]) {
      rails_[index] = hw::open_queues(specs_[index], request_for(settings, sockets));
    } else {
      hw::prepare_rail(specs_[index]);
    }
  }
}

std::vector<bool> RailSet::inheritable() const {
  std::vector<bool> answers;
  answers.reserve(rails_.size());
  for (const hw::Queues& rail : rails_)
    answers.push_back(!rail.empty() && !rail.front()->bound_sockets().empty());
  return answers;
}

std::vector<hw::Queues> RailSet::finish() {
  for (std::size_t index = 0; index < specs_.size(); ++index) {
    if (rails_[index].empty()) rails_[index] = hw::open_queues(specs_[index], request_for(settings_));
  }
  return std::move(rails_);
}

}  // namespace sluice::mgmt
