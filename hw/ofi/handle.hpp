// Ownership of libfabric's objects.
#pragma once

#include <rdma/fabric.h>

#include <memory>

namespace sluice::hw::ofi {

struct Closer {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};

template <class Object>
using Handle = std::unique_ptr<Object, Closer>;

}  // namespace sluice::hw::ofi
