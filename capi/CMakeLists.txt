target_sources(sluice PRIVATE endpoint.cpp messages.cpp one_sided.cpp window.cpp)
