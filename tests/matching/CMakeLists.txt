sluice_test(matching SOURCES matching_test.cpp USES sluice_client)
