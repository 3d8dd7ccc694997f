target_sources(trainrt_data PRIVATE
  added.c added_read.c bpe.c classes.c decode.c encode.c file.c load.c lookup.c merges.c pattern.c settings.c steps.c
  steps_read.c translate.c vocabulary.c)
