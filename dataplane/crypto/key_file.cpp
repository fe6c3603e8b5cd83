#include "dataplane/crypto/key_file.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <limits>
#include <vector>

#include "core/error.hpp"
#include "core/fd.hpp"
#include "dataplane/crypto/gcm.hpp"

namespace sluice::dataplane {
namespace {

constexpr std::uint32_t format_version = 1;
constexpr std::size_t largest_file = 64 << 10;
constexpr const char* make_one = "make one with `sluice keygen`";

CipherKey random_key() {
  CipherKey key;
  randombytes_buf(key.data(), key.size());
  return key;
}

std::string hex(Bytes bytes) {
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

// Hands out the `NAME VALUE` lines of a file, which come in a fixed order.
class Fields {
 public:
  Fields(std::string_view text, const std::string& path) : path_(path) {
    absl::string_view rest(text.data(), text.size());
    absl::ConsumePrefix(&rest, "\xef\xbb\xbf");
    const char line_end = rest.find('\n') == absl::string_view::npos ? '\r' : '\n';
    std::size_t number = 0;
    for (const absl::string_view line : absl::StrSplit(rest, line_end)) {
      const std::string clean = absl::AsciiStrToLower(line.substr(0, line.find('#')));
      lines_.push_back({++number, absl::StrSplit(clean, absl::ByAnyChar(" \t\r"), absl::SkipEmpty())});
      if (lines_.back().words.empty()) lines_.pop_back();
    }
  }

  [[nodiscard]] bool next_is(std::string_view name) const {
    return next_ < lines_.size() && lines_[next_].words.front() == name;
  }

  std::uint32_t number(std::string_view name) {
    std::uint32_t number = 0;
    if (!absl::SimpleAtoi(value(name), &number) || number == 0) refuse(name, "a number from 1 up");
    ++next_;
    return number;
  }

  CipherKey key(std::string_view name) {
    const std::string digits = value(name);
    if (digits.size() != 2 * sizeof(CipherKey) || !std::ranges::all_of(digits, absl::ascii_isxdigit)) {
      refuse(name, "64 hexadecimal digits");
    }
    ++next_;
    return load<CipherKey>(reinterpret_cast<const std::byte*>(absl::HexStringToBytes(digits).data()));
  }

  void finish() const {
    if (next_ == lines_.size()) return;
    fail(Errc::invalid_argument, "{}:{}: there is more after the last key; copy the key file again, whole",
         path_, lines_[next_].number);
  }

 private:
  struct Line {
    std::size_t number = 0;
    std::vector<std::string> words;
  };

  [[nodiscard]] std::string value(std::string_view name) const {
    if (next_ == lines_.size()) {
      fail(Errc::invalid_argument, "{} ends before its `{}` line; copy the key file again, whole", path_,
           name);
    }
    return next_is(name) && lines_[next_].words.size() == 2 ? lines_[next_].words[1] : "";
  }

  [[noreturn]] void refuse(std::string_view name, std::string_view wanted) const {
    fail(Errc::invalid_argument, "{}:{}: expected `{}` and {}; copy the key file again, whole", path_,
         lines_[next_].number, name, wanted);
  }

  const std::string& path_;
  std::vector<Line> lines_;
  std::size_t next_ = 0;
};

[[noreturn]] void fail_to_read(const std::string& path) {
  const int number = errno;
  fail(Errc::invalid_argument, "cannot read the key file {}: {}; {}", path, errno_text(number),
       number == EACCES ? "this user must own it or be in its group" : "name one that `sluice keygen` made");
}

}  // namespace

Keyring generate_keys() { return {1, random_key(), random_key(), random_key()}; }

Keyring rotate_keys(const Keyring& keys) {
  if (keys.generation == std::numeric_limits<std::uint32_t>::max()) {
    fail(Errc::limit_exceeded, "the key file is at its last generation; {}", make_one);
  }
  return {keys.generation + 1, keys.current, keys.next, random_key()};
}

std::string fingerprint(const CipherKey& key) {
  const CipherKey digest =
      derive_key(key, std::as_bytes(std::span(std::string_view("sluice 1 fingerprint"))));
  return hex(std::span(digest).first(8));
}

std::string summary(const Keyring& keys) {
  return fmt::format("generation {}, fingerprint {}", keys.generation, fingerprint(keys.current));
}

std::string key_file_text(const Keyring& keys) {
  return fmt::format(
      "# Sluice cluster keys. Whoever reads this can read and forge the cluster's traffic.\n"
      "sluice-keys {}\ngeneration {}\nprevious {}\ncurrent {}\nnext {}\n",
      format_version, keys.generation, hex(keys.previous), hex(keys.current), hex(keys.next));
}

Keyring parse_key_file(std::string_view text, const std::string& path) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail(Errc::invalid_argument, "the key file {} is in UTF-16; save it as UTF-8", path);
  }
  if (text.empty()) fail(Errc::invalid_argument, "the key file {} is empty; {}", path, make_one);
  Fields fields(text, path);
  if (!fields.next_is("sluice-keys")) {
    fail(Errc::invalid_argument, "{} is not a Sluice key file; {}", path, make_one);
  }
  if (const std::uint32_t version = fields.number("sluice-keys"); version != format_version) {
    fail(Errc::invalid_argument,
         "the key file {} has format {}, and this Sluice reads format {}; upgrade Sluice", path, version,
         format_version);
  }
  const Keyring keys{fields.number("generation"), fields.key("previous"), fields.key("current"),
                     fields.key("next")};
  fields.finish();
  return keys;
}

Keyring read_key_file(const std::string& path) {
  // A named pipe with no writer must not hold up the opening, but one with a slow writer is waited for.
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || fcntl(file.get(), F_SETFL, 0) != 0) fail_to_read(path);

  std::string text(largest_file + 1, '\0');
  std::size_t size = 0;
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), &text[size], text.size() - size))) {
    if (count < 0) fail_to_read(path);
    size += count;
    if (size > largest_file) {
      fail(Errc::invalid_argument, "{} is over 64 KiB, so it is not a Sluice key file; {}", path, make_one);
    }
  }
  text.resize(size);
  const Keyring keys = parse_key_file(text, path);
  if (S_ISREG(status.st_mode) && (status.st_mode & (S_IWGRP | S_IROTH | S_IWOTH)) != 0) {
    fail(Errc::invalid_argument, "the key file {} is open to other users (mode {:04o}); `chmod g-w,o=` it",
         path, status.st_mode & ALLPERMS);
  }
  return keys;
}

}  // namespace sluice::dataplane
