trainrt_test(image_classes SOURCES classes.c LIBRARIES test_samples)
trainrt_test(image_processors SOURCES processors.c LIBRARIES test_samples)
trainrt_test(image_heads SOURCES heads.c LIBRARIES test_program)
