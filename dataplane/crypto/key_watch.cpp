#include "dataplane/crypto/key_watch.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <utility>

#include "core/log.hpp"
#include "dataplane/crypto/gcm.hpp"
#include "dataplane/crypto/key_file.hpp"
#include "sluice/status.hpp"

namespace sluice::dataplane {
namespace {

constexpr std::chrono::seconds look_interval{1};

}  // namespace

KeyWatch::KeyWatch(const std::string& path) {
  if (path.empty()) return;
  // The program may change directory. Links stay unresolved, since a new file often comes by moving one.
  path_ = std::filesystem::absolute(path);
  seen_ = stamp();
  keys_ = read_key_file(path);
  require_cipher();
  // A pipe can be read only once.
  if (seen_ != Stamp{}) next_look_ = {};
}

KeyWatch::Stamp KeyWatch::stamp() const {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return {status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

bool KeyWatch::look(Instant now) {
  next_look_ = now + look_interval;
  const Stamp present = stamp();
  if (present == seen_) return false;
  try {
    const Keyring fresh = read_key_file(path_);
    seen_ = present;
    complaint_.clear();
    if (std::exchange(keys_, fresh) == fresh) return false;
    log::info("now encrypting with key {}", summary(keys_));
    return true;
  } catch (const Error& error) {
    if (std::exchange(complaint_, error.what()) != error.what()) {
      log::warn("keeping key generation {}: {}", keys_.generation, complaint_);
    }
    return false;
  }
}

}  // namespace sluice::dataplane
