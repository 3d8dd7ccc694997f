target_sources(trainrt_data PRIVATE
  arrays.c cifar.c class_folders.c classes.c decode.c idx.c jpeg.c npy_pair.c png.c preprocessing.c processor.c
  resample.c transform.c)
