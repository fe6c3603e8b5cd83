// The key file: making, rotating, reading and writing it. No message ever quotes what a file holds.
#pragma once

#include <string>
#include <string_view>

#include "dataplane/wire/keyring.hpp"

namespace sluice::dataplane {

Keyring generate_keys();
// The next key becomes the current one, the previous one goes, and a new one is next. Throws Error.
Keyring rotate_keys(const Keyring& keys);

// Names a key without revealing it.
std::string fingerprint(const CipherKey& key);
// Such as "generation 3, fingerprint 0123456789abcdef".
std::string summary(const Keyring& keys);

std::string key_file_text(const Keyring& keys);

// Both throw Error, naming `path`. The second also refuses a file that is open to other users.
Keyring parse_key_file(std::string_view text, const std::string& path);
Keyring read_key_file(const std::string& path);

}  // namespace sluice::dataplane
