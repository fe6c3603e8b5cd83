#include "hw/plugin.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <map>
#include <mutex>

#include "core/error.hpp"

namespace sluice::hw {
namespace {

namespace fs = std::filesystem;

// Of the library or program that this code was linked into.
fs::path own_folder() {
  static const char anchor = 0;
  Dl_info symbol{};
  link_map* object = nullptr;
  const bool in_library =
      dladdr1(&anchor, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0 &&
      *object->l_name != '\0';
  std::error_code unreadable;
  return fs::canonical(in_library ? object->l_name : "/proc/self/exe", unreadable).parent_path();
}

// Empty if there is none.
fs::path find_plugin(std::string_view driver) {
  const fs::path folder = own_folder();
  for (const char* const place : {".", "../lib", "../../lib"}) {
    const fs::path candidate = folder / place / fmt::format("libsluice-{}-driver.so", driver);
    std::error_code unreadable;
    if (candidate.is_absolute() && fs::exists(candidate, unreadable)) return candidate.lexically_normal();
  }
  return {};
}

// libfabric's and UCX's libraries install signal handlers as they load, over those of the program.
void* load_keeping_signals(const fs::path& path) {
  std::array<struct sigaction, 32> before{};
  for (int signal = 1; signal < std::ssize(before); ++signal) sigaction(signal, nullptr, &before.at(signal));
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  for (int signal = 1; signal < std::ssize(before); ++signal) {
    struct sigaction after {};
    sigaction(signal, nullptr, &after);
    if (after.sa_handler != before.at(signal).sa_handler) sigaction(signal, &before.at(signal), nullptr);
  }
  return library;
}

log::Level log_level() {
  for (const log::Level level : {log::Level::debug, log::Level::info, log::Level::warn}) {
    if (log::enabled(level)) return level;
  }
  return log::Level::error;
}

const Plugin& load_from_file(std::string_view driver) {
  const fs::path path = find_plugin(driver);
  if (path.empty()) {
    fail(Errc::system_failure,
         "libsluice-{0}-driver.so is not installed near {1}; build Sluice where {0} is installed, or use a "
         "udp rail",
         driver, own_folder().string());
  }
  void* const library = load_keeping_signals(path);
  if (library == nullptr) {
    fail(Errc::system_failure, "cannot load the {} driver: {}; install what it needs, or use a udp rail",
         driver, dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread
  }
  const auto* const plugin = static_cast<const Plugin*>(dlsym(library, "sluice_plugin"));
  if (plugin == nullptr || plugin->version != Plugin::current_version) {
    fail(Errc::system_failure, "{} is from another version of Sluice; install the two together",
         path.string());
  }
  return *plugin;
}

}  // namespace

bool plugin_is_installed(std::string_view driver) { return !find_plugin(driver).empty(); }

// Once only, since a daemon that has dropped root may no longer reach the file when it reopens a rail.
const Plugin& load_plugin(std::string_view driver) {
  static std::mutex mutex;
  static std::map<std::string, const Plugin*> loaded;
  const std::scoped_lock lock(mutex);
  const Plugin*& plugin = loaded[std::string(driver)];
  if (plugin == nullptr) plugin = &load_from_file(driver);
  plugin->set_log_level(log_level());
  return *plugin;
}

}  // namespace sluice::hw
