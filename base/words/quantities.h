/* Times and quantities as people read them. */
#ifndef BASE_WORDS_QUANTITIES_H
#define BASE_WORDS_QUANTITIES_H

typedef struct {
    char text[32];
} short_text;

/* "12.3 ms", "4.56 s", "7 min 8 s" or "9 h 10 min". */
short_text format_seconds(double seconds);
/* "950", "12.3 k" or "124 M". */
short_text format_quantity(double quantity);
/* "82.6 TFLOP/s" or "12 mJ". */
short_text format_with_unit(double quantity, const char *unit);

#endif
