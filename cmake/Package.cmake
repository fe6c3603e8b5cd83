# The Debian packages, which scripts/package makes. Each driver has its own, so the rest need no DPDK.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Sluice maintainers <sluice@localhost>" CACHE STRING "The packages' Maintainer field")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

# sluice_package(COMPONENT NAME DESCRIPTION [DEPENDENCY]...)
function(sluice_package component name description)
  string(TOUPPER ${component} id)
  list(JOIN ARGN ", " depends)
  set(CPACK_DEBIAN_${id}_PACKAGE_NAME ${name} PARENT_SCOPE)
  set(CPACK_DEBIAN_${id}_DESCRIPTION "${description}" PARENT_SCOPE)
  set(CPACK_DEBIAN_${id}_PACKAGE_DEPENDS "${depends}" PARENT_SCOPE)
endfunction()

set(library_name libsluice${PROJECT_VERSION_MAJOR})
set(library "${library_name} (= ${PROJECT_VERSION})")
sluice_package(library ${library_name} "The library, with the udp driver.")
sluice_package(development libsluice-dev "Headers for C and C++, and files for CMake and pkg-config." ${library})
sluice_package(provider sluice-libfabric "The libfabric provider, for MPI." ${library})
sluice_package(tools sluice-tools "The daemon, its systemd unit, and the sluice command." ${library} passwd)
foreach(driver ${SLUICE_PLUGINS})
  sluice_package(${driver} sluice-${driver} "The ${driver} driver." ${library})
endforeach()

# These are loaded at run time, where dpkg-shlibdeps does not see them.
file(STRINGS ${PROJECT_SOURCE_DIR}/scripts/packages.txt rows REGEX "^build")
string(REGEX MATCHALL "librte-[a-z0-9-]+" dpdk_drivers "${rows}")
sluice_package(dpdk sluice-dpdk "The dpdk driver." ${library} ${dpdk_drivers})
sluice_package(verbs sluice-verbs "The verbs driver, for InfiniBand and RoCE." ${library} ibverbs-providers)

set(CPACK_DEBIAN_DPDK_PACKAGE_RECOMMENDS librte-meta-net)

set(debian ${PROJECT_SOURCE_DIR}/packaging/debian)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_CONTROL_EXTRA ${debian}/triggers)
set(CPACK_DEBIAN_TOOLS_PACKAGE_CONTROL_EXTRA ${debian}/conffiles ${debian}/postinst ${debian}/prerm ${debian}/postrm)
set(CPACK_DEBIAN_TOOLS_PACKAGE_RECOMMENDS sluice-libfabric)
# Debian's package of that name is an unrelated program, which also owns /usr/bin/sluice.
set(CPACK_DEBIAN_TOOLS_PACKAGE_CONFLICTS sluice)
include(CPack)
