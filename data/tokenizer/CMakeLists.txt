target_sources(trainrt_data PRIVATE
  added.c bpe.c encode.c load.c merges.c pattern.c steps.c steps_read.c vocabulary.c)
