# Objects, because they are part of the public API, which nothing else in libsluice calls.
add_library(sluice_window OBJECT group.cpp locks.cpp window.cpp)
target_link_libraries(sluice_window PRIVATE sluice_core)
sluice_compile_as(sluice_window product)
