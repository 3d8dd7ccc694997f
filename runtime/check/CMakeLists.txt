add_library(trainrt_check OBJECT check.c disk.c link.c ops.c same_bits.c)
target_link_libraries(trainrt_check PUBLIC trainrt_devices trainrt_conformance)
