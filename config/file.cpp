#include "config/file.hpp"

#include <filesystem>
#include <fstream>

#include "core/environment.hpp"
#include "core/error.hpp"

namespace sluice::config {
namespace {

constexpr const char* site_file = "/etc/sluice/sluiced.toml";
constexpr std::size_t largest_file = 1 << 20;

}  // namespace

std::optional<std::string> find_file() {
  if (auto path = environment("SLUICE_CONFIG")) return path;
  std::error_code unreadable;
  if (std::filesystem::exists(site_file, unreadable)) return site_file;
  return std::nullopt;
}

toml::table read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    fail(Errc::invalid_argument, "cannot read {}: {}; give --config or SLUICE_CONFIG a TOML file", path,
         errno_text(file ? EISDIR : errno));
  }
  // Read whole, because the parser seeks in a stream, and a pipe would then look empty.
  std::string text;
  for (std::istreambuf_iterator<char> next(file), end; next != end; ++next) {
    if (text.size() == largest_file) {
      fail(Errc::invalid_argument, "{} is over 1 MiB, so it is no configuration file; check the path", path);
    }
    text += *next;
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail(Errc::invalid_argument, "{}:1: the file is in UTF-16; save it as UTF-8", path);
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    fail(Errc::invalid_argument, "{}:{}: {}; the file must be TOML, in UTF-8", path,
         error.source().begin.line, error.description());
  }
}

}  // namespace sluice::config
