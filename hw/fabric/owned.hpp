// Ownership of what a C library made.
#pragma once

#include <memory>

namespace sluice::hw::fabric {

template <auto Release>
struct Releaser {
  template <class Object>
  void operator()(Object* object) const {
    Release(object);
  }
};

template <class Object, auto Release>
using Owned = std::unique_ptr<Object, Releaser<Release>>;

}  // namespace sluice::hw::fabric
