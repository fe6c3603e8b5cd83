# Someone else's project, which finds an installed Sluice, or fetches it from REPOSITORY.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(Sluice GIT_REPOSITORY ${REPOSITORY} GIT_TAG tested)
  FetchContent_MakeAvailable(Sluice)
else()
  find_package(Sluice 0.1 REQUIRED)
endif()

add_executable(ping_pong ping_pong.cpp)
target_link_libraries(ping_pong PRIVATE Sluice::sluice)
