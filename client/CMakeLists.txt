add_subdirectory(daemon)
add_subdirectory(same_host)
