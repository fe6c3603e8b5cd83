sluice_test(windows SOURCES windows_test.cpp USES sluice sluice_test_support)
add_dependencies(windows_test sluiced hash_table)
