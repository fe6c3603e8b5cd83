// The fabric, from which domains and event queues are opened. It has no state, so any thread may call it.
#pragma once

#include "provider/object.hpp"

namespace sluice::provider {

class Fabric : public Object<fid_fabric> {
 public:
  static int open(fi_fabric_attr* attributes, fid_fabric** handle, void* context);

  explicit Fabric(void* context);

 private:
  Lock no_lock_{false};
};

}  // namespace sluice::provider
