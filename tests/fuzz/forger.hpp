// Someone who has a node's keys, and so can read its frames and seal others in its name. Without that, no
// changed frame would get past the cipher.
#pragma once

#include "dataplane/crypto/frame_cipher.hpp"
#include "tests/fuzz/node.hpp"

namespace sluice::fuzz {

class Forger {
 public:
  struct Frame {
    std::string bytes;
    bool authentic = true;  // as far as the receiver can tell
  };

  // It starts from what `sender` has sent so far.
  Forger(const Node& sender, const Node& receiver);

  void keep_only_control_frames();
  // One of those frames as plain text, with what changes the input asks for.
  [[nodiscard]] std::string tampered(Input& input) const;
  // Mostly as the sender would. Otherwise under another generation or key, under none, or damaged afterwards.
  Frame seal(std::string plain, Input& input);

 private:
  // As much of an engine as its cipher needs.
  struct End {
    explicit End(const Node& node);

    dataplane::State state;
    dataplane::FrameCipher cipher{state};
  };

  std::string seal_control(const std::string& plain, const dataplane::Keyring& keys);
  std::string seal_data(std::string plain, const dataplane::Keyring& keys);

  bool keyed_;
  End sender_;
  std::vector<std::string> plain_;
  std::uint64_t salts_ = 0;
};

}  // namespace sluice::fuzz
