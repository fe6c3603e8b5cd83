#include "hw/ucx/transport.hpp"

#include <span>

#include "core/error.hpp"

namespace sluice::hw::ucx {
namespace {

using fabric::Owned;

ucs_status_t open_domain(uct_component_h component, const std::string& name, uct_md_h& domain) {
  uct_md_config_t* config = nullptr;
  if (const ucs_status_t status = uct_md_config_read(component, nullptr, nullptr, &config)) return status;
  const Owned<void, uct_config_release> owner(config);
  // Where there is a registration cache, it patches the process's mmap and malloc.
  uct_config_modify(config, "REG_METHODS", "direct");
  return uct_md_open(component, name.c_str(), config, &domain);
}

void add_resources(uct_component_h component, const std::string& name, std::vector<Resource>& resources) {
  uct_md_h domain = nullptr;
  if (open_domain(component, name, domain) != UCS_OK) return;
  const Owned<uct_md, uct_md_close> owner(domain);
  uct_tl_resource_desc_t* found = nullptr;
  unsigned count = 0;
  if (uct_md_query_tl_resources(domain, &found, &count) != UCS_OK) return;
  for (const uct_tl_resource_desc_t& each : std::span(found, count)) {
    resources.push_back({each.tl_name, each.dev_name, each.dev_type == UCT_DEVICE_TYPE_NET, component, name});
  }
  uct_release_tl_resource_list(found);
}

}  // namespace

std::vector<Resource> list_resources() {
  uct_component_h* components = nullptr;
  unsigned count = 0;
  if (uct_query_components(&components, &count) != UCS_OK) return {};
  const Owned<uct_component_h, uct_release_component_list> owner(components);
  std::vector<Resource> resources;
  for (uct_component_h component : std::span(components, count)) {
    uct_component_attr_t about{.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    if (uct_component_query(component, &about) != UCS_OK) continue;
    std::vector<uct_md_resource_desc_t> domains(about.md_resource_count);
    about = {.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES, .md_resources = domains.data()};
    if (domains.empty() || uct_component_query(component, &about) != UCS_OK) continue;
    for (const uct_md_resource_desc_t& domain : domains) add_resources(component, domain.md_name, resources);
  }
  return resources;
}

Transport::Transport(const Resource& resource, uct_error_handler_t failed, void* listener)
    : name_(resource.transport + '/' + resource.device) {
  ucs_async_context_t* timers = nullptr;
  check(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &timers), "start its timers");
  timers_.reset(timers);
  uct_worker_h worker = nullptr;
  check(uct_worker_create(timers, UCS_THREAD_MODE_SERIALIZED, &worker), "make a worker");
  worker_.reset(worker);
  uct_md_h domain = nullptr;
  check(open_domain(resource.component, resource.domain, domain), "open its device");
  domain_.reset(domain);

  uct_iface_config_t* config = nullptr;
  check(uct_md_iface_config_read(domain, resource.transport.c_str(), nullptr, nullptr, &config),
        "read its UCX_ settings");
  const Owned<void, uct_config_release> owner(config);
  if (resource.transport == "tcp")
    check(uct_config_modify(config, "CONN_NB", "y"), "connect without blocking");
  uct_iface_params_t wish{.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
                          .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
                          .err_handler_arg = listener,
                          .err_handler = failed};
  wish.mode.device = {resource.transport.c_str(), resource.device.c_str()};
  uct_iface_h interface = nullptr;
  check(uct_iface_open(domain, worker, &wish, config, &interface), "open");
  interface_.reset(interface);
  check(uct_iface_query(interface, &attributes_), "describe itself");
}

void Transport::check(ucs_status_t status, std::string_view action) const {
  if (status == UCS_OK) return;
  fail(Errc::system_failure,
       "{} cannot {}: {}; check `ulimit -l` and access to the device, or see UCX_LOG_LEVEL=diag", name_,
       action, ucs_status_string(status));
}

}  // namespace sluice::hw::ucx
