sluice_test(support SOURCES support_test.cpp USES sluice_test_support)
