// An event queue. Connectionless endpoints raise no events, so it holds what the application writes.
// Any thread may call it.
#pragma once

#include <rdma/fi_eq.h>

#include <cstdint>
#include <deque>
#include <vector>

#include "provider/bell.hpp"
#include "provider/fabric.hpp"

namespace sluice::provider {

class EventQueue : public Object<fid_eq> {
 public:
  EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context);

  [[nodiscard]] bool empty() const;

  // These are called with the lock held.
  ssize_t read(std::uint32_t* type, void* buffer, std::size_t size, std::uint64_t flags);
  ssize_t wait_and_read(std::uint32_t* type, void* buffer, std::size_t size, int timeout,
                        std::uint64_t flags);
  ssize_t write(std::uint32_t type, const void* bytes, std::size_t size, std::uint64_t flags);
  int control(int command, void* argument);

 private:
  struct Event {
    std::uint32_t type;
    std::vector<std::byte> bytes;
  };

  Users::Hold fabric_;
  Lock own_lock_{true};
  bool waitable_;
  Bell bell_;  // rings while there are events
  std::deque<Event> events_;
};

}  // namespace sluice::provider
