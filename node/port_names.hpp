// One client's published names and open questions, counted so that they stay within its limit. The
// polling thread owns it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <string>

#include "dataplane/engine.hpp"
#include "ipc/daemon_protocol.hpp"
#include "ipc/outbox.hpp"

namespace sluice::node {

class PortNames {
 public:
  PortNames(dataplane::Engine& engine, dataplane::PortId port, ipc::Outbox& events)
      : engine_(engine), port_(port), events_(events) {}

  void publish(const ipc::command::Publish& command);
  void unpublish(const ipc::command::Unpublish& command);
  void lookup(const ipc::command::Lookup& command);
  void answered(Cookie question, Errc error, const Locator& locator);

 private:
  // Answers the question itself if it cannot be asked.
  bool admit(Cookie question, std::string_view name, bool publishing);

  dataplane::Engine& engine_;
  dataplane::PortId port_;
  ipc::Outbox& events_;
  absl::flat_hash_set<std::string> published_;
  absl::flat_hash_map<Cookie, std::string> questions_;  // with the name, if it is to be published
};

}  // namespace sluice::node
