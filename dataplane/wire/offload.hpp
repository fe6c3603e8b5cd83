// What the rest of the engine tells dataplane/rdma, which moves some pushes without frames.
#pragma once

#include <cstdint>

#include "core/time.hpp"
#include "dataplane/wire/format.hpp"

namespace sluice::dataplane {

// Things are named by index.
class Offload {
 public:
  // It is about to be removed. On return no device touches its buffer.
  virtual void release_sink(std::uint32_t sink) = 0;
  virtual void release_push(std::uint32_t push) = 0;

  // It is about to be removed, and has no channels.
  virtual void forget(std::uint32_t connection) = 0;

  // May call listeners.
  virtual void hear(std::uint32_t path, const chunk::Pair& signal, Instant now) = 0;

 protected:
  ~Offload() = default;
};

}  // namespace sluice::dataplane
