// Descriptors to sleep on. Any thread may ring a bell.
#pragma once

#include <rdma/fi_eq.h>

#include "sluice/types.hpp"

namespace sluice::provider {

// The wait objects that a queue or counter may ask for. All but the first are a descriptor.
constexpr bool supported(fi_wait_obj kind) {
  return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD || kind == FI_WAIT_YIELD;
}

// libfabric's timeouts are in milliseconds, and negative for ever.
Deadline deadline_of(int timeout);

class Descriptor {
 public:
  explicit Descriptor(int number);  // throws if it is negative, with errno's cause
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }

  // Returns when it is readable, at `limit`, or on a signal.
  void sleep(Deadline limit) const;

 private:
  int number_;
};

// Readable from `ring` until `silence`.
class Bell : public Descriptor {
 public:
  Bell();

  void ring() const;
  void silence() const;
};

// Readable while any of its members is.
class DescriptorSet : public Descriptor {
 public:
  DescriptorSet();

  void add(int member) const;
  void remove(int member) const;
};

// Answers the fi_control commands that ask for a wait object.
int describe_wait_object(const Descriptor& descriptor, int command, void* answer);

}  // namespace sluice::provider
