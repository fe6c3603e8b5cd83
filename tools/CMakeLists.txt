find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

foreach(tool sluice sluiced)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${tool}/CMakeLists.txt)
    add_subdirectory(${tool})
  endif()
endforeach()
