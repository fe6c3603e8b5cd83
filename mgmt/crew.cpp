#include "mgmt/crew.hpp"

#include <pthread.h>

#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::mgmt {
namespace {

constexpr std::chrono::milliseconds retry_interval{1};
constexpr std::size_t reports_per_turn = 256;

void poll_on(hw::Core cpu, node::Poller& poller) {
  try {
    hw::pin_this_thread(cpu);
  } catch (const Error& error) {
    log::warn("{}", error.what());  // the core was allowed a moment ago, and another will serve
  }
  poller.run();
}

}  // namespace

Crew::Crew(std::vector<hw::Queues> rails, std::span<const Post> posts, bool spins)
    : rails_(std::move(rails)) {
  if (posts.size() == 1) {
    std::vector<hw::Driver*> drivers;
    drivers.reserve(rails_.size());
    for (const hw::Queues& queues : rails_) drivers.push_back(queues.front().get());
    members_.emplace_back(posts.front(), drivers, nullptr, spins);
    return;
  }
  crossbar_.emplace(rails_, posts.size());
  for (const Post& post : posts) {
    node::Station& station = crossbar_->station(members_.size());
    members_.emplace_back(post, station.rails(), &station, spins);
  }
}

void Crew::start() {
  for (Member& member : members_) {
    member.thread = std::thread(poll_on, member.cpu, std::ref(member.poller));
    pthread_setname_np(member.thread.native_handle(), "sluiced-poll");
  }
}

void Crew::stop() {
  for (Member& member : members_) {
    if (member.thread.joinable()) member.poller.orders().post(node::order::Exit{});
    member.poller.orders().flush();
  }
  for (Member& member : members_) {
    if (!member.thread.joinable()) continue;
    for (auto& orders = member.poller.orders(); !orders.flushed(); orders.flush()) {
      std::this_thread::sleep_for(retry_interval);
    }
    member.thread.join();
  }
}

void Crew::catch_up(const Listener& listener) {
  for (std::size_t work = 1; work != 0;) {
    work = 0;
    send_orders();
    for (std::size_t index = 0; index < members_.size(); ++index) {
      work += members_[index].poller.catch_up();
      work += take_reports(static_cast<EngineIndex>(index), Clock::now(), listener);
    }
  }
}

std::vector<CoreImage> Crew::save() const {
  std::vector<CoreImage> images;
  images.reserve(members_.size());
  for (const Member& member : members_) {
    images.push_back({member.incarnation, member.poller.save(), member.handshaker.save()});
  }
  return images;
}

void Crew::restore(std::span<const CoreImage> images, const node::Tenants& tenants, Accounts& accounts) {
  require_intact(images.size() == members_.size());
  const Instant now = Clock::now();
  for (std::size_t index = 0; index < images.size(); ++index) {
    const auto users = [&](uid_t user) -> auto& {
      return accounts.usage(user, static_cast<EngineIndex>(index));
    };
    members_[index].poller.restore(images[index].poller, tenants, users, now);
    members_[index].handshaker.restore(images[index].handshaker, members_.size(), now);
  }
}

bool Crew::backed_up() const {
  return std::ranges::any_of(members_,
                             [](const Member& member) { return member.poller.orders().backed_up(); });
}

Instant Crew::exchange(Instant now, const Listener& listener) {
  Instant again = never;
  for (std::size_t index = 0; index < members_.size() && !backed_up(); ++index) {
    if (take_reports(static_cast<EngineIndex>(index), now, listener) == reports_per_turn) again = now;
  }
  for (Member& member : members_) {
    if (member.handshaker.next_deadline() <= now) member.handshaker.expire(now);
    again = std::min(again, member.handshaker.next_deadline());
  }
  send_orders();
  for (const Member& member : members_) {
    if (!member.poller.orders().flushed()) again = std::min(again, now + retry_interval);
  }
  return again;
}

void Crew::add_waits(std::vector<pollfd>& waits) {
  if (backed_up()) return;
  for (Member& member : members_) waits.push_back({member.poller.reports().descriptor(), POLLIN, 0});
}

std::size_t Crew::take_reports(EngineIndex index, Instant now, const Listener& listener) {
  node::Mailbox<node::Report>& reports = members_[index].poller.reports();
  reports.reset();
  std::size_t count = 0;
  for (; count < reports_per_turn; ++count) {
    const std::optional<node::Report> report = reports.take();
    if (!report) break;
    if (const auto* const question = std::get_if<dataplane::Question>(&*report)) {
      members_[dataplane::recipient(*question, index)].handshaker.handle(*question, now);
    } else {
      listener(*report);
    }
  }
  return count;
}

void Crew::send_orders() {
  for (std::size_t index = 0; index < members_.size(); ++index) {
    std::vector<dataplane::Decision>& decisions = members_[index].handshaker.decisions();
    for (const dataplane::Decision& decision : decisions) {
      // Frames are sent again if need be, so thousands of unanswered attempts must not hold up other orders.
      const bool is_frame = std::holds_alternative<dataplane::ControlFrame>(decision);
      if (is_frame && members_[index].poller.orders().crowded()) continue;
      post(dataplane::recipient(decision, static_cast<EngineIndex>(index)), decision);
    }
    decisions.clear();
  }
  for (Member& member : members_) member.poller.orders().flush();
}

}  // namespace sluice::mgmt
