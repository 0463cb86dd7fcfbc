/* The bilinear, bicubic and nearest filters, as Pillow has them, for pixels of four bytes. */
#ifndef SF_RUNTIME_IMAGE_RESAMPLE_H
#define SF_RUNTIME_IMAGE_RESAMPLE_H

#include "runtime/image/crop.h"

enum {
    SF_PIXEL_BYTES = 4,
    SF_WEIGHT_BITS = 14,
    SF_TAPS_AT_ONCE = 4,
    SF_ROW_SLACK_BYTES = 64, /* a kernel may touch so many bytes past the end of a row */
};

/** The input pixels and weights of each output pixel along one axis. A zeroed struct is empty. */
typedef struct {
    uint32_t outputs;
    uint32_t low, high; /* the range of input pixels that have any weight */
    uint32_t stride; /* weights for each output, padded with zeros; a multiple of SF_TAPS_AT_ONCE */
    uint32_t longest; /* of the runs */
    struct sf_tap_run {
        uint32_t first, count; /* `first` is relative to `low` */
    } *runs;
    int16_t *weights; /* those of an output sum to 1 << SF_WEIGHT_BITS */
    double *sums;     /* room for working out one output's weights */
    size_t run_capacity, weight_capacity, sum_capacity;
} sf_taps;

/** Compute `taps`, reusing their memory. Returns false if memory is short. */
bool sf_taps_make(sf_taps *taps, const sf_crop_axis *axis, uint32_t outputs, sf_image_filter filter,
                  bool is_reversed);
void sf_taps_free(sf_taps *taps);

/** All kernels give the same bytes. */
typedef struct {
    /** Blend `count` rows into one. Each is `bytes` long, and they lie `stride` apart. */
    void (*down)(uint8_t *out, const uint8_t *rows, size_t stride, size_t bytes,
                 const int16_t *weights, uint32_t count);
    /** Resize a row, which has taps->stride pixels to spare at its end. */
    void (*across)(uint8_t *out, const uint8_t *row, const sf_taps *taps);
} sf_resample_kernels;

extern const sf_resample_kernels sf_resample_plain, sf_resample_avx2, sf_resample_neon;

/** The fastest kernels that this CPU can run. */
const sf_resample_kernels *sf_resample_fastest(void);

#endif
