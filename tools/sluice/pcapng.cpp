#include "tools/sluice/pcapng.hpp"

#include <fcntl.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/bytes.hpp"
#include "core/error.hpp"
#include "core/time.hpp"

namespace sluice::tools {
namespace {

namespace block {
constexpr std::uint32_t section = 0x0a0d0d0a;
constexpr std::uint32_t interface = 1;
constexpr std::uint32_t statistics = 5;
constexpr std::uint32_t packet = 6;
}  // namespace block

enum class Option : std::uint16_t {
  end = 0,
  interface_name = 2,
  packet_flags = 2,
  dropped = 7,
  resolution = 9
};

constexpr std::uint32_t byte_order_mark = 0x1a2b3c4d;
constexpr std::uint16_t link_type_ipv4 = 228;

struct Headers {
  iphdr ip;
  udphdr udp;
};

template <class T>
std::string_view bytes_in(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

void put(std::string& body, const auto&... values) { (body.append(bytes_in(values)), ...); }

void put_padded(std::string& body, std::string_view bytes) {
  body.append(bytes).append(-body.size() % 4, '\0');
}

void put_option(std::string& body, Option code, std::string_view value) {
  put(body, code, static_cast<std::uint16_t>(value.size()));
  put_padded(body, value);
}

void put_time(std::string& body, std::uint64_t nanoseconds) {
  put(body, static_cast<std::uint32_t>(nanoseconds >> 32U), static_cast<std::uint32_t>(nanoseconds));
}

// The checksums stay zero. Sluice's own is in the frame.
Headers headers_of(NetAddress from, NetAddress to, std::uint32_t size) {
  Headers headers{};
  headers.ip.version = IPVERSION;
  headers.ip.ihl = sizeof headers.ip / 4;
  headers.ip.tot_len = htons(static_cast<std::uint16_t>(sizeof headers + size));
  headers.ip.ttl = IPDEFTTL;
  headers.ip.protocol = IPPROTO_UDP;
  headers.ip.saddr = htonl(raw(from.ip));
  headers.ip.daddr = htonl(raw(to.ip));
  headers.udp.source = htons(from.port);
  headers.udp.dest = htons(to.port);
  headers.udp.len = htons(static_cast<std::uint16_t>(sizeof headers.udp + size));
  return headers;
}

std::FILE* open_file(const std::string& path) {
  if (path == "-" && isatty(STDOUT_FILENO) != 0) {
    fail(Errc::invalid_argument, "a capture is not text; pipe it to `tshark -r -`, or name a file");
  }
  const int descriptor =
      path == "-" ? dup(STDOUT_FILENO) : open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (struct stat old{}; path != "-" && fstat(descriptor, &old) == 0 && S_ISREG(old.st_mode)) {
    if (old.st_uid != geteuid()) fail(Errc::invalid_argument, "{} is another user's; name a new file", path);
    if (fchmod(descriptor, 0600) != 0 || ftruncate(descriptor, 0) != 0) fail_system("write " + path);
  }
  std::FILE* const file = descriptor < 0 ? nullptr : fdopen(descriptor, "w");
  if (file == nullptr) fail_system("write " + path);
  return file;
}

}  // namespace

PcapngFile::PcapngFile(const std::string& path, std::uint32_t snap_length)
    : path_(path), file_(open_file(path), std::fclose), snap_length_(snap_length) {
  put(body_, byte_order_mark, std::uint16_t{1}, std::uint16_t{0},
      std::int64_t{-1});  // version 1.0, any length
  write_block(block::section);
}

void PcapngFile::add_interface(std::string_view name) {
  put(body_, link_type_ipv4, std::uint16_t{0}, std::uint32_t{0});
  put_option(body_, Option::interface_name, name);
  put_option(body_, Option::resolution, "\x09");  // nanoseconds
  put_option(body_, Option::end, {});
  write_block(block::interface);
}

void PcapngFile::add_frame(std::uint32_t interface, const ipc::CaptureRing::Frame& frame) {
  const auto size = std::min<std::uint32_t>(frame.size, sizeof frame.bytes);
  const std::uint32_t kept = std::min(size, snap_length_);
  const bool outgoing = frame.outgoing != 0;
  put(body_, interface);
  put_time(body_, frame.unix_nanoseconds);
  put(body_, static_cast<std::uint32_t>(sizeof(Headers) + kept),
      static_cast<std::uint32_t>(sizeof(Headers) + size),
      outgoing ? headers_of(frame.local, frame.remote, size) : headers_of(frame.remote, frame.local, size));
  put_padded(body_, bytes_in(frame.bytes).substr(0, kept));
  put_option(body_, Option::packet_flags, bytes_in(std::uint32_t{outgoing ? 2U : 1U}));
  put_option(body_, Option::end, {});
  write_block(block::packet);
}

void PcapngFile::add_drops(std::uint32_t interface, std::uint64_t frames) {
  put(body_, interface);
  put_time(body_, Duration(std::chrono::system_clock::now().time_since_epoch()).count());
  put_option(body_, Option::dropped, bytes_in(frames));
  put_option(body_, Option::end, {});
  write_block(block::statistics);
}

void PcapngFile::write_block(std::uint32_t type) {
  const auto length = static_cast<std::uint32_t>(body_.size() + 3 * sizeof type);
  const std::array head{type, length};
  put(body_, length);
  if (std::fwrite(head.data(), sizeof head, 1, file_.get()) != 1 ||
      std::fwrite(body_.data(), body_.size(), 1, file_.get()) != 1) {
    fail_system("write " + path_);
  }
  body_.clear();
}

void PcapngFile::flush() {
  if (std::fflush(file_.get()) != 0) fail_system("write " + path_);
}

}  // namespace sluice::tools
