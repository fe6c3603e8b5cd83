// A daemon's end of one client's rings: commands go to the engine, and the engine's news comes back as
// events. The polling thread owns it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "node/attempts.hpp"
#include "node/mailbox.hpp"
#include "node/orders.hpp"
#include "node/port_memory.hpp"

namespace sluice::node {

// Every command is carried out when it is read, so the command ring never waits on a peer.
class RingPort final : public ChannelListener {
 public:
  // The port adds itself to `stirred` when the engine has left it something to `settle`. One that is
  // given an `inherited` port must be restored, and so must the engine.
  RingPort(dataplane::Engine& engine, const order::Attach& client, Mailbox<Report>& reports,
           Attempts& attempts, std::vector<RingPort*>& stirred,
           std::optional<dataplane::PortId> inherited = {});

  [[nodiscard]] const order::Attach& client() const { return client_; }
  [[nodiscard]] dataplane::PortId id() const { return port_; }
  [[nodiscard]] Locator locator() const { return engine_.locator(port_); }
  void add_region(ipc::RegionId region, MutableBytes bytes) { transfers_.add_region(region, bytes); }

  // Carries out a fair share of the commands, and settles. Both return the work done.
  std::size_t serve();
  // Writes out what was held back, and wakes the client if it has asked.
  std::size_t settle();
  [[nodiscard]] bool take_news() { return events_.take_news(); }

  // Sends the records that the client has committed and not yet published. True if there were new ones.
  // It takes a cache line from the client, so it is for one that has fallen silent.
  bool read_open_batch();

  // Asks the client to ring at its next command. False if there is work now.
  [[nodiscard]] bool prepare_sleep();

  // The client has left or offended, and must be detached.
  [[nodiscard]] bool over() const { return left_ || offence_ != nullptr; }
  [[nodiscard]] Offence offence() const { return offence_; }

  // Takes what an honest client has committed, and leaves the engine. The last call. Returns the charge for
  // what the engine has yet to deliver.
  Charge detach();

  // In port_image.cpp. Save only one that has just settled. Restoring writes nothing that the client sees.
  [[nodiscard]] PortImage save() const;
  void restore(const PortImage& image);
  [[nodiscard]] MutableBytes bytes_in(ipc::RegionId region) const { return transfers_.bytes_in(region); }
  [[nodiscard]] bool is_bound(ChannelId channel) const { return channels_.is_bound(channel); }

 private:
  void accepted(ChannelId channel, EndpointId peer) override;
  std::size_t deliver(ChannelId channel, Bytes bytes) override;
  void freed(ChannelId channel, std::size_t bytes) override;
  void closed(ChannelId channel, Errc cause) override;
  void filled(Cookie sink) override;
  void pushed(Cookie push) override;
  void answered(Cookie question, Errc error, const Locator& locator) override;
  SinkId resolve(SinkId named) override;

  void stir();
  bool may_ask(Cookie question);
  std::size_t read_commands(std::size_t budget_bytes);

  Offence execute(const ipc::RingEntry& entry);
  template <class Command>
  Offence decode(Bytes bytes);
  Offence send(Bytes bytes);
  Offence run(const ipc::command::Open& command);
  Offence run(const ipc::command::Close& command);
  Offence run(const ipc::command::Transfer& command);
  Offence run(const ipc::command::Stop& command);
  Offence run(const ipc::command::Unshare& command);
  Offence run(const ipc::command::Publish& command);
  Offence run(const ipc::command::Unpublish& command);
  Offence run(const ipc::command::Lookup& command);
  Offence run(const ipc::command::Fence& command);
  Offence run(const ipc::command::Leave& command);
  Offence run(const ipc::command::Expose& command) { return memory_.expose(command); }
  Offence run(const ipc::command::Withdraw& command) { return memory_.withdraw(command.key); }

  dataplane::Engine& engine_;
  order::Attach client_;
  Mailbox<Report>& reports_;
  Attempts& attempts_;
  std::vector<RingPort*>& stirred_;
  dataplane::PortId port_;
  Meter meter_{*client_.usage, *client_.user};
  Charge charge_{*client_.user};
  Charge questions_{*client_.user, &UserUsage::questions};  // about names

  ipc::RingReader commands_;
  ipc::Outbox events_;
  PortTransfers transfers_;
  PortChannels channels_;
  PortMemory memory_{engine_, channels_, transfers_, meter_};

  std::uint32_t commands_read_ = 0;
  std::size_t batch_read_ = 0;  // how much of the next command `read_open_batch` has carried out
  Offence offence_ = nullptr;
  bool left_ = false;
  bool is_stirred_ = false;
  bool doorbell_due_ = false;
  bool refused_delivery_ = false;  // the engine holds bytes until it is told to resume
};

}  // namespace sluice::node
