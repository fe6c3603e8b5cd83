find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

add_executable(sluiced config_file.cpp main.cpp setting_text.cpp)
target_link_libraries(sluiced PRIVATE sluice_mgmt absl::strings CLI11::CLI11 tomlplusplus::tomlplusplus)
sluice_optimise(sluiced)
