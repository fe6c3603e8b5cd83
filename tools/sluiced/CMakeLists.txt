find_package(CLI11 REQUIRED)

add_executable(sluiced config_file.cpp host_check.cpp main.cpp setting_text.cpp)
target_link_libraries(sluiced PRIVATE sluice_mgmt sluice_config absl::strings CLI11::CLI11)
sluice_optimise(sluiced)
