// Connection set-up and the name service, as a state machine with no I/O. One thread owns it: a
// daemon's management thread, or the one that polls an embedded engine.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/time.hpp"
#include "dataplane/wire/config.hpp"
#include "dataplane/wire/control.hpp"
#include "hw/driver.hpp"

namespace sluice::dataplane {

struct HandshakerImage;

class Handshaker {
 public:
  // The same configuration and rails as its engine's. It only reads the rails' descriptions, and only here.
  Handshaker(const EngineConfig& config, std::span<hw::Driver* const> rails);
  Handshaker(const Handshaker&) = delete;
  Handshaker& operator=(const Handshaker&) = delete;
  Handshaker(Handshaker&&) = delete;
  Handshaker& operator=(Handshaker&&) = delete;
  ~Handshaker();

  void handle(const Question& question, Instant now);

  // For this handshaker and, by a decision, its engine. Both must have been born with keys.
  void rekey(const Keyring& keys);

  // Repeats what went unanswered. Call it once `next_deadline` has passed.
  void expire(Instant now);
  [[nodiscard]] Instant next_deadline() const;

  // The host carries these to Engine::apply, and clears them.
  std::vector<Decision>& decisions() { return decisions_; }

  // As the engine's, when there are no decisions. `engines` is how many the node has.
  [[nodiscard]] HandshakerImage save() const;
  void restore(const HandshakerImage& image, std::size_t engines, Instant now);

 private:
  struct Parts;

  std::vector<Decision> decisions_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sluice::dataplane
