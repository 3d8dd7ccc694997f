/* The seeds that are too long or too binary to write by hand, made by our own writers. */
#ifndef TESTS_FUZZ_SEEDS_H
#define TESTS_FUZZ_SEEDS_H

/* Writes each as a bundle into the scratch folder "seeds/TARGET". */
void write_seeds(void);

#endif
