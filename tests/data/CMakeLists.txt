add_library(test_samples STATIC files.c samples.c shown.c)
target_link_libraries(test_samples PUBLIC test_support trainrt_data PRIVATE PkgConfig::DATA_CODECS)

trainrt_test(data_batches SOURCES batches.c LIBRARIES test_samples)
trainrt_test(data_idx SOURCES idx.c LIBRARIES test_samples)
trainrt_test(data_text SOURCES text.c LIBRARIES test_samples)
trainrt_test(data_tokens SOURCES tokens.c LIBRARIES test_samples)
trainrt_test(data_records SOURCES records.c LIBRARIES test_samples)
trainrt_test(data_chats SOURCES chats.c LIBRARIES test_samples)
trainrt_test(data_shards SOURCES shards.c LIBRARIES test_samples)
trainrt_test(data_command SOURCES command.c LIBRARIES test_program)
trainrt_test(data_images SOURCES images.c LIBRARIES test_samples)
trainrt_test(data_faults SOURCES faults.c LIBRARIES test_samples)
target_link_libraries(test_data_faults PRIVATE test_allocations test_jansson_faults)

# For the scripts in tests/parity.
add_executable(data_dump dump.c)
target_link_libraries(data_dump PRIVATE trainrt_data)
