/* The transforms of Winograd's convolution F(4, 3) along one axis, for a vector of channels.
 *
 * Four outputs of a window of three are a product of polynomials in disguise, and a product of degree 5 is
 * fixed by its values at six points. So y = A' ((G w) * (B' x)) takes 6 multiplications in place of 12, and
 * along both axes 36 in place of 144. A and G evaluate polynomials at the points, and B interpolates.
 *
 * The points are 0, +-NEAR, +-FAR and infinity. Pairs of opposite sign share their even and odd terms, and
 * these magnitudes round several times less than the textbook's 1 and 2. */
#ifndef OPS_KERNELS_CPU_VECTOR_PRODUCTS_WINOGRAD_TRANSFORMS_H
#define OPS_KERNELS_CPU_VECTOR_PRODUCTS_WINOGRAD_TRANSFORMS_H

#include "ops/kernels/cpu/vector/vector.h"

#define NEAR 0.625F
#define FAR 1.5F
#define NEAR_2 (NEAR * NEAR)
#define FAR_2 (FAR * FAR)

/* One over the product of a point's distances from the others. */
#define ZERO_WEIGHT (1 / (NEAR_2 * FAR_2))
#define NEAR_WEIGHT (1 / (2 * NEAR_2 * (NEAR_2 - FAR_2)))
#define FAR_WEIGHT (1 / (2 * FAR_2 * (FAR_2 - NEAR_2)))

/* B' x. A row of B' holds the coefficients of the polynomial that is 0 at all the other points. */
INLINE void inputs_to_points(const floats *x, floats *points)
{
    floats near_even = x[4] - FAR_2 * x[2];
    floats near_odd = x[3] - FAR_2 * x[1];
    floats far_even = x[4] - NEAR_2 * x[2];
    floats far_odd = x[3] - NEAR_2 * x[1];
    points[0] = x[4] - (NEAR_2 + FAR_2) * x[2] + NEAR_2 * FAR_2 * x[0];
    points[1] = near_even + NEAR * near_odd;
    points[2] = near_even - NEAR * near_odd;
    points[3] = far_even + FAR * far_odd;
    points[4] = far_even - FAR * far_odd;
    points[5] = x[5] - (NEAR_2 + FAR_2) * x[3] + NEAR_2 * FAR_2 * x[1];
}

/* G w */
INLINE void taps_to_points(const floats *w, floats *points)
{
    floats near_even = w[0] + NEAR_2 * w[2];
    floats far_even = w[0] + FAR_2 * w[2];
    points[0] = ZERO_WEIGHT * w[0];
    points[1] = NEAR_WEIGHT * (near_even + NEAR * w[1]);
    points[2] = NEAR_WEIGHT * (near_even - NEAR * w[1]);
    points[3] = FAR_WEIGHT * (far_even + FAR * w[1]);
    points[4] = FAR_WEIGHT * (far_even - FAR * w[1]);
    points[5] = w[2];
}

/* A' m */
INLINE void points_to_outputs(const floats *points, floats *y)
{
    floats near_sum = points[1] + points[2];
    floats near_difference = points[1] - points[2];
    floats far_sum = points[3] + points[4];
    floats far_difference = points[3] - points[4];
    y[0] = points[0] + near_sum + far_sum;
    y[1] = NEAR * near_difference + FAR * far_difference;
    y[2] = NEAR_2 * near_sum + FAR_2 * far_sum;
    y[3] = points[5] + NEAR_2 * NEAR * near_difference + FAR_2 * FAR * far_difference;
}

/* The weights' gradient is G' ((A dy) * (B' x)), which takes the transposes of the last two. */
INLINE void outputs_to_points(const floats *dy, floats *points)
{
    floats near_even = dy[0] + NEAR_2 * dy[2];
    floats near_odd = dy[1] + NEAR_2 * dy[3];
    floats far_even = dy[0] + FAR_2 * dy[2];
    floats far_odd = dy[1] + FAR_2 * dy[3];
    points[0] = dy[0];
    points[1] = near_even + NEAR * near_odd;
    points[2] = near_even - NEAR * near_odd;
    points[3] = far_even + FAR * far_odd;
    points[4] = far_even - FAR * far_odd;
    points[5] = dy[3];
}

INLINE void points_to_taps(const floats *points, floats *dw)
{
    floats near_sum = NEAR_WEIGHT * (points[1] + points[2]);
    floats far_sum = FAR_WEIGHT * (points[3] + points[4]);
    dw[0] = ZERO_WEIGHT * points[0] + near_sum + far_sum;
    dw[1] = NEAR_WEIGHT * NEAR * (points[1] - points[2]) + FAR_WEIGHT * FAR * (points[3] - points[4]);
    dw[2] = points[5] + NEAR_2 * near_sum + FAR_2 * far_sum;
}

#endif
