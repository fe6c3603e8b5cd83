// fi_getinfo: what the provider offers, narrowed to what the caller asks for. Any thread.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>

namespace sluice::provider {

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* hints, fi_info** result);

}  // namespace sluice::provider
