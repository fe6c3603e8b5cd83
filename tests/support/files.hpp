// Where things are, and somewhere to put more.
#pragma once

#include <string>
#include <string_view>

namespace sluice::test {

std::string built(std::string_view path);   // in the build tree, such as "bin/sluiced" or "lib"
std::string source(std::string_view path);  // in the source tree, such as "scripts/two-hosts"

// Both throw Error.
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view text);  // makes missing directories

// Removed with all that it holds. Its path is short enough for Unix sockets.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(std::string_view name) const { return path_ + '/' + std::string(name); }

 private:
  std::string path_ = "/tmp/sluice-test-XXXXXX";
};

}  // namespace sluice::test
