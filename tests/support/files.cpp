#include "tests/support/files.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "core/error.hpp"

namespace sluice::test {

std::string built(std::string_view path) { return SLUICE_BUILD_DIR "/" + std::string(path); }

std::string source(std::string_view path) { return SLUICE_SOURCE_DIR "/" + std::string(path); }

std::string read_file(const std::string& path) {
  std::ifstream file(path);
  if (!file) fail_system("read " + path);
  return {std::istreambuf_iterator<char>(file), {}};
}

void write_file(const std::string& path, std::string_view text) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::ofstream file(path);
  if (!(file << text << std::flush)) fail_system("write " + path);
}

TempDir::TempDir() {
  if (mkdtemp(path_.data()) == nullptr) fail_system("make a temporary directory");
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace sluice::test
