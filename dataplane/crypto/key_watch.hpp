// Follows a key file, so that copying a rotated one into place is all that a rotation takes. The thread that
// runs the handshaker owns it.
#pragma once

#include <sys/types.h>

#include <string>
#include <tuple>

#include "core/time.hpp"
#include "dataplane/wire/keyring.hpp"

namespace sluice::dataplane {

class KeyWatch {
 public:
  // With an empty path it has no keys, and nothing to do. Throws Error.
  explicit KeyWatch(const std::string& path = {});

  [[nodiscard]] const Keyring& keys() const { return keys_; }
  // The file that it follows. Empty if there is none, or the keys came through a pipe.
  [[nodiscard]] std::string path() const { return next_look_ == never ? "" : path_; }

  // Whether the keys have changed. A file that has gone bad is reported once, and the keys stay.
  bool refresh(Instant now) { return now >= next_look_ && look(now); }
  [[nodiscard]] Instant next_deadline() const { return next_look_; }

 private:
  // Differs once the file has been written, replaced or given another mode. All zero if there is no file.
  using Stamp = std::tuple<ino_t, off_t, std::time_t, long>;

  [[nodiscard]] Stamp stamp() const;
  bool look(Instant now);

  std::string path_;
  Keyring keys_;
  Stamp seen_;
  std::string complaint_;
  Instant next_look_ = never;
};

}  // namespace sluice::dataplane
