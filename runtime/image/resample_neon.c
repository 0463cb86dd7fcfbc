/* On other CPUs the tests compile this against an emulation of NEON. */
#include "runtime/image/resample.h"

#if defined(__aarch64__) || defined(SF_NEON_HEADER)
#ifdef SF_NEON_HEADER
#include SF_NEON_HEADER
#else
#include <arm_neon.h>
#endif

static int16x8_t widen(uint8x8_t values)
{
    return vreinterpretq_s16_u16(vmovl_u8(values));
}

static uint8x8_t narrow(int32x4_t low, int32x4_t high)
{
    return vqmovun_s16(vcombine_s16(vmovn_s32(vrshrq_n_s32(low, SF_WEIGHT_BITS)),
                                    vmovn_s32(vrshrq_n_s32(high, SF_WEIGHT_BITS))));
}

static void down(uint8_t *out, const uint8_t *rows, size_t stride, size_t bytes,
                 const int16_t *weights, uint32_t count)
{
    for (size_t at = 0; at < bytes; at += 16) {
        int32x4_t sums[4] = {vdupq_n_s32(0), vdupq_n_s32(0), vdupq_n_s32(0), vdupq_n_s32(0)};
        for (size_t i = 0; i < count; i++) {
            int16_t weight = weights[i];
            uint8x16_t values = vld1q_u8(rows + i * stride + at);
            int16x8_t left = widen(vget_low_u8(values));
            int16x8_t right = widen(vget_high_u8(values));
            sums[0] = vmlal_n_s16(sums[0], vget_low_s16(left), weight);
            sums[1] = vmlal_n_s16(sums[1], vget_high_s16(left), weight);
            sums[2] = vmlal_n_s16(sums[2], vget_low_s16(right), weight);
            sums[3] = vmlal_n_s16(sums[3], vget_high_s16(right), weight);
        }
        vst1q_u8(out + at, vcombine_u8(narrow(sums[0], sums[1]), narrow(sums[2], sums[3])));
    }
}

/* This takes two taps at a time. An odd count of weights is padded with a zero. */
static void across(uint8_t *out, const uint8_t *row, const sf_taps *taps)
{
    const sf_taps own = *taps; /* a local copy, which `out` cannot alias */
    for (size_t x = 0; x < own.outputs; x++) {
        const int16_t *weights = own.weights + x * own.stride;
        int32x4_t sum = vdupq_n_s32(0);
        for (size_t i = 0; i < own.runs[x].count; i += 2) {
            int16x8_t pair = widen(vld1_u8(row + (own.runs[x].first + i) * SF_PIXEL_BYTES));
            sum = vmlal_n_s16(sum, vget_low_s16(pair), weights[i]);
            sum = vmlal_n_s16(sum, vget_high_s16(pair), weights[i + 1]);
        }
        vst1_u8(out + x * SF_PIXEL_BYTES, narrow(sum, sum));
    }
}

const sf_resample_kernels sf_resample_neon = {down, across};
#endif
