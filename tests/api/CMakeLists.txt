sluice_test(api SOURCES messages_test.cpp endpoint_test.cpp USES sluice sluice_test_support)
sluice_test(load SOURCES load_test.cpp USES sluice sluice_test_support LABEL system)
add_dependencies(api_test sluiced)
add_dependencies(load_test sluiced)
