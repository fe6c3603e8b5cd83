add_library(sluice_dpdk MODULE
  arp_stack.cpp descriptors.cpp eal.cpp filters.cpp framing.cpp hooks.cpp kernel_stack.cpp memif.cpp
  offload_tap.cpp open.cpp packet_rings.cpp pool.cpp port.cpp rail.cpp)
set_target_properties(sluice_dpdk PROPERTIES OUTPUT_NAME sluice-dpdk)
# Not DPDK's own compiler flags, which choose a CPU.
target_include_directories(sluice_dpdk SYSTEM PRIVATE ${dpdk_INCLUDE_DIRS})
target_compile_definitions(sluice_dpdk PRIVATE ALLOW_EXPERIMENTAL_API)  # interrupt handles, in 22.11
target_link_libraries(sluice_dpdk PRIVATE sluice_hw PkgConfig::xdp ${dpdk_LINK_LIBRARIES})
target_link_options(sluice_dpdk PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
sluice_optimise(sluice_dpdk)
