trainrt_test(kernels_by_hand SOURCES by_hand.c LIBRARIES trainrt_ops_ref)
trainrt_test(kernels_harness SOURCES harness.c LIBRARIES trainrt_conformance trainrt_ops_ref)
