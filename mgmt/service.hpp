// All the parts of a daemon, and its management thread's loop. That thread owns it.
#pragma once

#include <functional>
#include <optional>

#include "dataplane/crypto/key_watch.hpp"
#include "mgmt/exporter.hpp"
#include "mgmt/rail_set.hpp"
#include "mgmt/reception.hpp"
#include "mgmt/socket_file.hpp"
#include "mgmt/succession.hpp"

namespace sluice::mgmt {

class Service {
 public:
  explicit Service(const Settings& settings);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  Service(Service&&) = delete;
  Service& operator=(Service&&) = delete;
  // The threads must end before the reception unmaps their clients' memory.
  ~Service() {
    if (crew_) crew_->stop();
    if (reception_) reception_->leave_to_exit();
  }

  // Call one. It returns once the polling threads run, or throws Error.
  void start_afresh();
  void take_over();

  // Returns once it has drained after the signal, or a successor has taken over. Throws Error only if a
  // successor fails and the rails cannot be had back.
  void run(const Fd& stop_signal);

 private:
  // Starting.
  void settle_on(const RailSet& rails);
  void assemble(std::vector<hw::Queues> rails, std::span<const CoreImage> predecessors);
  void drop_root() const;
  void start_exporter();
  void announce() const;

  // Running.
  void hear(const node::Report& report);
  [[nodiscard]] bool receiving() const;
  void retry_exporter(Instant now);
  void await(const Fd& stop_signal, Duration longest);
  void stop();

  // Handing over, in service_takeover.cpp.
  void offer_terms(ipc::UnixSocket successor);
  void answer_successor();
  void hand_over();
  void close_rails();
  void reopen_rails(const Estate& estate, std::span<const Fd> sockets);
  void forget_successor(const Error& cause);

  const Settings& settings_;
  dataplane::KeyWatch key_watch_{settings_.key_file};  // first read while the daemon is still root
  std::optional<SocketFile> socket_;
  Accounts accounts_;
  Terms terms_;
  hw::Placement placement_;
  Crew::Listener listener_ = [this](const node::Report& report) { hear(report); };

  // These are made again, in place, when the rails are reopened.
  std::optional<Capture> capture_;
  std::optional<Crew> crew_;
  std::optional<Readings> readings_;
  std::optional<StatusPage> status_;

  std::optional<Reception> reception_;
  std::optional<Exporter> exporter_;
  Instant exporter_due_ = never;  // while its port is still a predecessor's
  int exporter_tries_ = 0;
  std::optional<Counterpart> successor_;
  bool stopping_ = false;
  std::size_t drained_ = 0;  // polling threads
  bool succeeded_ = false;
};

}  // namespace sluice::mgmt
