// Writes frames as a pcapng file, each inside the IPv4 and UDP headers that its addresses imply.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "ipc/capture_ring.hpp"

namespace sluice::tools {

// All of these throw Error.
class PcapngFile {
 public:
  // "-" is standard output. Only its owner may read a new file, since frames hold users' data.
  PcapngFile(const std::string& path, std::uint32_t snap_length);

  void add_interface(std::string_view name);  // numbered from 0
  void add_frame(std::uint32_t interface, const ipc::CaptureRing::Frame& frame);
  void add_drops(std::uint32_t interface, std::uint64_t frames);
  void flush();

 private:
  void write_block(std::uint32_t type);

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::uint32_t snap_length_;
  std::string body_;
};

}  // namespace sluice::tools
