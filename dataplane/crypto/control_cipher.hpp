// Seals and opens control frames. They belong to no connection, so each has a key of its own, derived from
// the cluster key and a salt that travels in place of the connection id and the frame number.
#pragma once

#include "dataplane/wire/control.hpp"

namespace sluice::dataplane {

// The frame must have room for the tag, and the salt must never have been used.
void seal_control(const Keyring& keys, const Salt& salt, ControlFrame& frame);

// False, with the frame unchanged, unless one of the keys sealed it.
[[nodiscard]] bool open_control(const Keyring& keys, ControlFrame& frame);

}  // namespace sluice::dataplane
