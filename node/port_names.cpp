#include "node/port_names.hpp"

namespace sluice::node {
namespace {

// As good as for ever, and safe to add to the time.
constexpr Duration longest_patience = std::chrono::years(100);

std::string_view view(const ipc::Text& text) {
  return {text.bytes.data(), std::min<std::size_t>(text.size, text.bytes.size())};
}

}  // namespace

void PortNames::publish(const ipc::command::Publish& command) {
  if (!admit(command.question, view(command.name), true)) return;
  engine_.publish(port_, view(command.name), view(command.token), command.question);
}

void PortNames::unpublish(const ipc::command::Unpublish& command) {
  const std::string name(view(command.name));
  if (name.empty()) return;
  published_.erase(name);
  engine_.unpublish(port_, name);
}

void PortNames::lookup(const ipc::command::Lookup& command) {
  if (!admit(command.question, view(command.name), false)) return;
  engine_.lookup(port_, command.node, view(command.name), view(command.token),
                 std::clamp(command.patience, Duration::zero(), longest_patience), command.question);
}

void PortNames::answered(Cookie question, Errc error, const Locator& locator) {
  auto entry = questions_.extract(question);
  if (entry && error == Errc::ok && !entry.mapped().empty()) published_.insert(std::move(entry.mapped()));
  events_.post(ipc::event::Answered{question, raw(error), locator});
}

bool PortNames::admit(Cookie question, std::string_view name, bool publishing) {
  Errc refusal = Errc::limit_exceeded;
  if (name.empty() || questions_.contains(question)) {
    refusal = Errc::invalid_argument;
  } else if (published_.size() + questions_.size() < ipc::client_limit::names) {
    questions_.emplace(question, publishing ? name : std::string_view{});
    return true;
  }
  events_.post(ipc::event::Answered{question, raw(refusal), {}});
  return false;
}

}  // namespace sluice::node
