#include "hw/dpdk/descriptors.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace sluice::hw::dpdk {
namespace {

std::vector<int> open_descriptors() {
  std::vector<int> descriptors;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unreadable)) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  return descriptors;
}

}  // namespace

std::set<int> sockets_of(int family) {
  std::set<int> sockets;
  for (const int descriptor : open_descriptors()) {
    int found = AF_UNSPEC;
    socklen_t size = sizeof found;
    getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &found, &size);
    if (found == family) sockets.insert(descriptor);
  }
  return sockets;
}

int epoll_watching(int descriptor) {
  for (const int candidate : open_descriptors()) {
    std::ifstream details(fmt::format("/proc/self/fdinfo/{}", candidate));
    int watched = -1;
    for (std::string word; details >> word;) {
      if (word == "tfd:" && details >> watched && watched == descriptor) return candidate;
    }
  }
  return -1;
}

MutableBytes mapping_of(int socket) {
  struct stat status {};
  fstat(socket, &status);
  const std::string name = fmt::format("socket:[{}]", status.st_ino);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with(name)) continue;
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> start >> dash >> end;
    return {reinterpret_cast<std::byte*>(start), end - start};  // NOLINT(performance-no-int-to-ptr)
  }
  return {};
}

}  // namespace sluice::hw::dpdk
