#include "provider/provider.hpp"

#include <rdma/providers/fi_prov.h>

#include <cstdio>
#include <new>

#include "provider/fabric.hpp"
#include "provider/info.hpp"

namespace sluice::provider {
namespace {

// libfabric keeps its own state in here, so it cannot be constant.
fi_provider registration{
    .version = FI_VERSION(SLUICE_VERSION_MAJOR, SLUICE_VERSION_MINOR),
    .name = provider_name,
    .getinfo = get_info,
    .fabric = Fabric::open,
};

}  // namespace

void log(fi_log_level level, std::string_view text) {
  if (fi_log_enabled(&registration, level, FI_LOG_CORE) == 0) return;
  fi_log(&registration, level, FI_LOG_CORE, provider_name, 0, "%.*s\n", static_cast<int>(text.size()),
         text.data());
}

int fabric_errno(Errc error) {
  switch (error) {
    case Errc::ok:
      return FI_SUCCESS;
    case Errc::truncated:
      return FI_ETRUNC;
    case Errc::cancelled:
      return FI_ECANCELED;
    case Errc::timed_out:
      return FI_ETIMEDOUT;
    case Errc::would_block:
      return FI_EAGAIN;
    case Errc::abandoned_by_peer:
      return FI_ECONNABORTED;
    case Errc::peer_closed:
    case Errc::endpoint_closed:
      return FI_ESHUTDOWN;
    case Errc::peer_died:
      return FI_ECONNRESET;
    case Errc::peer_unreachable:
      return FI_EHOSTUNREACH;
    case Errc::peer_refused:
      return FI_ECONNREFUSED;
    case Errc::unknown_peer:
      return FI_ENOTCONN;
    case Errc::too_many_unexpected:
    case Errc::limit_exceeded:
      return FI_ENOSPC;
    case Errc::daemon_lost:
      return FI_ENETDOWN;
    case Errc::invalid_argument:
    case Errc::misaligned:
      return FI_EINVAL;
    case Errc::wrong_key:
    case Errc::region_closed:
      return FI_EKEYREJECTED;
    case Errc::key_in_use:
      return FI_ENOKEY;
    case Errc::access_denied:
    case Errc::out_of_range:
      return FI_EACCES;
    default:
      return FI_EIO;
  }
}

int report(const std::exception& failure) {
  log(FI_LOG_WARN, failure.what());
  if (const auto* error = dynamic_cast<const Error*>(&failure)) return -fabric_errno(error->code());
  return dynamic_cast<const std::bad_alloc*>(&failure) != nullptr ? -FI_ENOMEM : -FI_EOTHER;
}

const char* describe_error(int number, char* buffer, std::size_t size) {
  const bool known = number >= 0 && number <= static_cast<int>(last_errc);
  // Each description is a whole string literal, so it is terminated.
  const char* text = known ? describe(static_cast<Errc>(number)).data() : "unknown error";
  if (buffer == nullptr || size == 0) return text;
  std::snprintf(buffer, size, "%s", text);
  return buffer;
}

}  // namespace sluice::provider

extern "C" FI_EXT_INI {
  // The structures that are used here are the same in 1.17 and 2.x, so serve whichever library loaded us.
  sluice::provider::registration.fi_version = fi_version();
  return &sluice::provider::registration;
}
