# What `cmake --install` puts where. Each component is one Debian package.
#
# Libraries go in PREFIX/lib on every system, because programs find plugins and the provider from their own
# place, and so the tree can be moved.
include(CMakePackageConfigHelpers)

set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(generated ${PROJECT_BINARY_DIR}/generated)

install(TARGETS sluice EXPORT Sluice LIBRARY DESTINATION lib COMPONENT library NAMELINK_COMPONENT development)

set(SLUICE_PLUGINS)
foreach(driver dpdk verbs ofi ucx portals)
  if(TARGET sluice_${driver})
    list(APPEND SLUICE_PLUGINS ${driver})
    # A driver's library may be outside the loader's path.
    set_target_properties(sluice_${driver} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS sluice_${driver} LIBRARY DESTINATION lib COMPONENT ${driver})
  endif()
endforeach()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
install(DIRECTORY include/sluice DESTINATION include)
install(DIRECTORY examples DESTINATION share/sluice PATTERN CMakeLists.txt EXCLUDE)
install(EXPORT Sluice NAMESPACE Sluice:: FILE SluiceConfig.cmake DESTINATION lib/cmake/Sluice)
write_basic_package_version_file(${generated}/SluiceConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${generated}/SluiceConfigVersion.cmake DESTINATION lib/cmake/Sluice)
configure_file(${packaging}/sluice.pc.in ${generated}/sluice.pc @ONLY)
install(FILES ${generated}/sluice.pc DESTINATION lib/pkgconfig)

if(TARGET sluice-fi)
  # The second is for when it is loaded through the links that InstallProviderLink.cmake.in makes.
  set_target_properties(sluice-fi PROPERTIES INSTALL_RPATH "$ORIGIN/..;$ORIGIN/sluice")
  install(TARGETS sluice-fi LIBRARY DESTINATION lib/libfabric COMPONENT provider)
  pkg_get_variable(libfabric_libdir libfabric libdir)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/InstallProviderLink.cmake.in ${generated}/InstallProviderLink.cmake @ONLY)
  install(SCRIPT ${generated}/InstallProviderLink.cmake COMPONENT provider)
endif()

if(NOT SLUICE_TOOLS)
  return()
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tools)
set_target_properties(sluice_cli sluiced PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS sluice_cli sluiced RUNTIME DESTINATION bin)
install(FILES ${packaging}/sluiced.toml ${packaging}/sluice.lua DESTINATION share/sluice)
install(DIRECTORY ${packaging}/monitoring DESTINATION share/sluice)
install(DIRECTORY docs DESTINATION share/doc/sluice-tools)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/sluice-tools)
install(DIRECTORY ${packaging}/completion/ DESTINATION share PATTERN complete EXCLUDE)
install(PROGRAMS ${packaging}/completion/sluice/complete DESTINATION share/sluice)
# bash and fish look for a file named after the command, and Debian's zsh has a folder of its own.
install(FILES ${packaging}/completion/bash-completion/completions/sluice
        DESTINATION share/bash-completion/completions RENAME sluiced)
install(FILES ${packaging}/completion/fish/vendor_completions.d/sluice.fish
        DESTINATION share/fish/vendor_completions.d RENAME sluiced.fish)
install(FILES ${packaging}/completion/zsh/site-functions/_sluice DESTINATION share/zsh/vendor-completions)
install(FILES ${packaging}/sluice.sysusers DESTINATION lib/sysusers.d RENAME sluice.conf)
install(FILES ${packaging}/60-sluice.conf DESTINATION lib/sysctl.d)
configure_file(${CMAKE_CURRENT_LIST_DIR}/InstallService.cmake.in ${generated}/InstallService.cmake @ONLY)
install(SCRIPT ${generated}/InstallService.cmake)

find_program(SLUICE_HELP2MAN help2man)
if(SLUICE_HELP2MAN AND NOT SLUICE_SANITIZE)
  file(GLOB manual_parts ${packaging}/man/*)
  add_custom_command(OUTPUT ${generated}/man1/sluice.1
    COMMAND ${packaging}/man/generate $<TARGET_FILE_DIR:sluiced> ${generated}
    DEPENDS sluice_cli sluiced ${manual_parts} COMMENT "Writing the man pages" VERBATIM)
  add_custom_target(man_pages ALL DEPENDS ${generated}/man1/sluice.1)
  install(DIRECTORY ${generated}/man1 ${generated}/man8 DESTINATION share/man)
endif()
