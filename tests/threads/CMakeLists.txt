sluice_test(threads SOURCES threads_test.cpp USES sluice sluice_test_support)
