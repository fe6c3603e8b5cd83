#include "tools/sluice/rail_interfaces.hpp"

#include <algorithm>

#include "hw/rail_spec.hpp"

namespace sluice::tools {

std::vector<hw::Interface> interfaces_of(const std::vector<std::string>& rails) {
  if (rails.empty()) return {hw::default_interface()};
  const std::vector<hw::Interface> all = hw::list_interfaces();
  std::vector<hw::Interface> used;
  for (const std::string& rail : rails) {
    const std::string device = hw::name_of(hw::parse_rail_spec(rail).device);
    const std::optional<Subnet> subnet = hw::parse_subnet(device);
    const auto found = std::ranges::find_if(all, [&](const hw::Interface& interface) {
      return subnet ? interface.address && subnet->contains(interface.address->ip) : interface.name == device;
    });
    if (found != all.end()) used.push_back(*found);
  }
  return used;
}

}  // namespace sluice::tools
