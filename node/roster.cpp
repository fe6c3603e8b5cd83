#include "node/roster.hpp"

namespace sluice::node {
namespace {

constexpr std::uint64_t passes_until_quiet = 1024;
constexpr std::size_t quiet_per_pass = 4;

}  // namespace

void Roster::attach(const order::Attach& order) {
  if (!doorbells_.add(order.doorbell->descriptor(), raw(order.client))) {
    reports_.post(report::Detached{order.client, "could not be watched; raise fs.epoll.max_user_watches"});
    return;
  }
  const RingPort& port = add_seat(std::make_unique<RingPort>(engine_, order, reports_, attempts_, stirred_));
  reports_.post(report::Attached{order.client, port.locator()});
}

RingPort& Roster::add_seat(std::unique_ptr<RingPort> port) {
  seat_of_.emplace(port->client().client, seats_.size());
  return *seats_.emplace_back(Seat{std::move(port)}).port;
}

void Roster::share(const order::Share& order) {
  const auto seat = seat_of_.find(order.client);
  if (seat == seat_of_.end()) return;
  seats_[seat->second].port->add_region(order.region, order.bytes);
  reports_.post(report::Shared{order.client, order.region});
}

void Roster::detach(ClientId client) {
  const auto seat = seat_of_.find(client);
  if (seat == seat_of_.end()) return;
  if (seat->second < busy_) swap_seats(seat->second, --busy_);
  swap_seats(seat->second, seats_.size() - 1);

  RingPort& port = *seats_.back().port;
  if (Charge charge = port.detach(); charge.get() != 0 && engine_.lingers(port.id()))
    departed_.push_back({port.id(), std::move(charge)});
  doorbells_.remove(port.client().doorbell->descriptor());
  reports_.post(report::Detached{client, port.offence()});
  std::erase(stirred_, &port);
  seats_.pop_back();
  seat_of_.erase(seat);
  departures_ = true;
}

void Roster::detach_all() {
  while (!seats_.empty()) detach(seats_.back().port->client().client);
}

void Roster::apply(const dataplane::Decision& decision, Instant now) {
  attempts_.hear(decision);
  engine_.apply(decision, now);
}

void Roster::answer_doorbell(ClientId client) {
  const auto seat = seat_of_.find(client);
  if (seat == seat_of_.end()) return;
  if (seats_[seat->second].port->client().doorbell->clear_doorbell()) {
    promote(seat->second);
  } else {
    detach(client);
  }
}

std::size_t Roster::serve() {
  ++pass_;
  if (!departed_.empty()) release_departed(1);
  std::size_t work = 0;
  for (std::size_t index = busy_; index-- > 0;) {
    work += serve(seats_[index]);
    if (pass_ - seats_[index].last_work > passes_until_quiet) swap_seats(index, --busy_);
  }
  return work + serve_quiet(quiet_per_pass);
}

std::size_t Roster::serve_quiet() { return serve_quiet(seats_.size()); }

std::size_t Roster::serve_quiet(std::size_t most) {
  std::size_t work = 0;
  for (std::size_t left = std::min(most, seats_.size() - busy_); left != 0; --left) {
    if (++next_quiet_ >= seats_.size() || next_quiet_ < busy_) next_quiet_ = busy_;
    Seat& seat = seats_[next_quiet_];
    std::size_t done = serve(seat);
    if (done == 0 && seat.port->read_open_batch()) done = 1;
    if (done != 0) {
      work += done;
      promote(next_quiet_);
    }
  }
  detach_those_over();
  return work;
}

std::size_t Roster::serve(Seat& seat) {
  const std::size_t work = seat.port->serve();
  if (work != 0) seat.last_work = pass_;
  if (seat.port->over()) over_.push_back(seat.port->client().client);
  return work;
}

std::size_t Roster::settle() {
  std::size_t work = 0;
  for (RingPort* const port : stirred_) {
    work += port->settle();
    news_ |= port->take_news();
    promote(seat_of_[port->client().client]);  // it is likely to reply
  }
  stirred_.clear();
  return work;
}

std::size_t Roster::settle_all() {
  std::size_t work = settle();
  for (const Seat& seat : seats_) {
    work += seat.port->settle();
    if (seat.port->over()) over_.push_back(seat.port->client().client);
  }
  work += over_.size();
  detach_those_over();
  return work;
}

void Roster::release_departed(std::size_t most) {
  for (; most != 0; --most) {
    if (engine_.lingers(departed_.front().port)) departed_.push_back(std::move(departed_.front()));
    departed_.pop_front();
  }
}

bool Roster::prepare_sleep() {
  release_departed(departed_.size());
  for (std::size_t index = 0; index < seats_.size(); ++index) {
    if (!seats_[index].port->prepare_sleep()) {
      promote(index);
      return false;
    }
  }
  return true;
}

void Roster::promote(std::size_t index) {
  seats_[index].last_work = pass_;
  if (index >= busy_) swap_seats(index, busy_++);
}

void Roster::swap_seats(std::size_t first, std::size_t second) {
  std::swap(seats_[first], seats_[second]);
  seat_of_.at(seats_[first].port->client().client) = first;
  seat_of_.at(seats_[second].port->client().client) = second;
}

void Roster::detach_those_over() {
  for (const ClientId client : over_) detach(client);
  over_.clear();
}

}  // namespace sluice::node
