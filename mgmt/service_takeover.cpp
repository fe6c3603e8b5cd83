// Both sides of a takeover, in the steps that succession.hpp lists.
#include <fcntl.h>
#include <systemd/sd-daemon.h>

#include <thread>

#include "core/log.hpp"
#include "dataplane/crypto/key_file.hpp"
#include "mgmt/service.hpp"

namespace sluice::mgmt {
namespace {

using namespace std::chrono_literals;
using Word = Counterpart::Word;

// For getting ready, which holds up no traffic.
constexpr Duration time_to_prepare = 60s;
// For the pause. The first is well within peers' timeout. The second allows for a link that must come up
// again.
constexpr Duration time_to_rebuild = 3s;
constexpr Duration time_to_reopen = 30s;

std::vector<int> numbers_of(std::span<const Fd> descriptors) {
  std::vector<int> numbers;
  for (const Fd& fd : descriptors) numbers.push_back(fd.get());
  return numbers;
}

Fd duplicate(int descriptor, int lowest = 0) { return Fd(fcntl(descriptor, F_DUPFD_CLOEXEC, lowest)); }

void describe_keys(const dataplane::KeyWatch& watch, Terms& terms) {
  using dataplane::fingerprint;
  const dataplane::Keyring& keys = watch.keys();
  terms.key_file = watch.path();
  terms.key_generation = keys.generation;
  terms.fingerprints = {fingerprint(keys.previous), fingerprint(keys.current), fingerprint(keys.next)};
}

// Peers would refuse any other key, and every connection would time out. New keys in the same file are the
// administrator's way to be rid of leaked ones, which the running daemon would follow too.
void require_related_keys(const dataplane::KeyWatch& watch, const Terms& terms) {
  const dataplane::Keyring& keys = watch.keys();
  if (!keys || (!terms.key_file.empty() && terms.key_file == watch.path())) return;
  require_intact(terms.fingerprints.size() == 3);
  const std::uint32_t place = keys.generation + 1 - terms.key_generation;
  if (place < 3 && terms.fingerprints[place] == dataplane::fingerprint(keys.current)) return;
  fail(Errc::key_mismatch,
       "a takeover cannot change the key from generation {}, fingerprint {} to {}, which peers would refuse; "
       "use "
       "the running daemon's key file, or restart it instead",
       terms.key_generation, terms.fingerprints[1], summary(keys));
}

}  // namespace

void Service::take_over() {
  Counterpart predecessor = Counterpart::call_predecessor(settings_.socket);
  Parcel<Terms> offer = predecessor.receive<Terms>();
  require_intact(!offer.descriptors.empty());
  // Growing the table of descriptors waits for every core, once a driver has started a thread.
  duplicate(predecessor.descriptor(), static_cast<int>(offer.document.descriptors));
  RailSet rails(settings_, offer.document, numbers_of(std::span(offer.descriptors).subspan(1)));
  require_related_keys(key_watch_, offer.document);
  socket_.emplace(settings_.socket, settings_.access, ipc::UnixSocket(std::move(offer.descriptors.front())));
  offer.descriptors.clear();
  settle_on(rails);
  if (terms_.all_inherited()) drop_root();  // which may have to ask a directory server

  predecessor.allow(time_to_prepare);
  predecessor.say(Word::begin);
  Parcel<Estate> parcel = predecessor.receive<Estate>();
  const Estate& estate = parcel.document;
  require_intact(estate.cores.size() == settings_.engines());
  assemble(rails.finish(), estate.cores);
  reception_.emplace(socket_->socket(), *crew_, accounts_, *capture_, *status_);
  reception_->restore(estate, parcel.descriptors);
  crew_->restore(estate.cores, reception_->tenants(), accounts_);
  accounts_.budget_descriptors(settings_.engines() * terms_.rails.size());
  drop_root();
  hw::pin_this_thread(placement_.management.value_or(placement_.polling));
  predecessor.say(Word::ready);
  // Giving up now could leave neither daemon serving.
  predecessor.allow(std::chrono::years(1));
  predecessor.expect(Word::yours);

  socket_->own(true);
  crew_->start();
  const std::chrono::duration<double, std::milli> pause = Clock::now() - estate.paused;
  exporter_due_ = Clock::now();
  log::set_default_level(log::Level::info);
  log::info("took over {} clients, with a pause of {:.1f} ms", accounts_.counters().clients.get(),
            pause.count());
  announce();
}

void Service::offer_terms(ipc::UnixSocket successor) {
  successor_.emplace(std::move(successor), "the new daemon");
  reception_->expect_successor(false);
  std::vector<int> descriptors = bound_sockets(crew_->rails());
  descriptors.insert(descriptors.begin(), socket_->socket().descriptor());
  describe_keys(key_watch_, terms_);
  terms_.descriptors = accounts_.descriptors_held();
  try {
    successor_->allow(time_to_rebuild);
    successor_->send(terms_, descriptors);
    successor_->allow(time_to_prepare);
  } catch (const Error& error) {
    forget_successor(error);
  }
}

void Service::answer_successor() {
  try {
    successor_->expect(Word::begin);
  } catch (const Error& error) {
    return forget_successor(error);
  }
  hand_over();
}

void Service::hand_over() {
  Estate estate{.paused = Clock::now()};
  reception_->prepare_hand_over();
  crew_->stop();
  crew_->catch_up(listener_);
  std::vector<Fd> rail_sockets;
  try {
    std::vector<int> descriptors;
    reception_->save(estate, descriptors);
    estate.cores = crew_->save();
    if (!terms_.all_inherited()) {
      for (const int socket : bound_sockets(crew_->rails())) rail_sockets.push_back(duplicate(socket));
      close_rails();
    }
    successor_->allow(crew_ ? time_to_rebuild : time_to_reopen);
    successor_->send(estate, descriptors);
    successor_->expect(Word::ready);
    sd_notifyf(0, "MAINPID=%d", successor_->pid());
    successor_->say(Word::yours);
  } catch (const Error& error) {
    sd_notifyf(0, "MAINPID=%d", getpid());
    forget_successor(error);
    if (!crew_) reopen_rails(estate, rail_sockets);
    return crew_->start();
  }
  socket_->own(false);
  succeeded_ = true;
  log::info("process {} has taken over", successor_->pid());
}

void Service::close_rails() {
  exporter_.reset();
  status_.reset();
  readings_.reset();
  crew_.reset();
}

// A successor that failed lets go of the devices only as it exits.
void Service::reopen_rails(const Estate& estate, std::span<const Fd> sockets) {
  for (const Instant deadline = Clock::now() + time_to_reopen; !crew_;) {
    try {
      assemble(RailSet(settings_, terms_, numbers_of(sockets)).finish(), estate.cores);
    } catch (const Error&) {
      if (Clock::now() >= deadline) throw;
      std::this_thread::sleep_for(20ms);
    }
  }
  crew_->restore(estate.cores, reception_->tenants(), accounts_);
  exporter_due_ = Clock::now();
}

void Service::forget_successor(const Error& cause) {
  log::warn("carrying on, since the takeover failed: {}", cause.what());
  successor_.reset();
  reception_->expect_successor(true);
}

}  // namespace sluice::mgmt
