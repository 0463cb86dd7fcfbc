/* On other CPUs the tests compile this against an emulation of NEON. */
#include "runtime/image/resample.h"

#if defined(__aarch64__) || defined(SF_NEON_HEADER)
#ifdef SF_NEON_HEADER
#include SF_NEON_HEADER
#else
#include <arm_neon.h>
#endif

static uint8x8_t narrow(uint32x4_t low, uint32x4_t high)
{
    return vmovn_u16(vcombine_u16(vmovn_u32(vrshrq_n_u32(low, SF_WEIGHT_BITS)),
                                  vmovn_u32(vrshrq_n_u32(high, SF_WEIGHT_BITS))));
}

static void down(uint8_t *out, const uint8_t *rows, size_t stride, size_t bytes,
                 const int16_t *weights, uint32_t count)
{
    for (size_t at = 0; at < bytes; at += 16) {
        uint32x4_t sums[4] = {vdupq_n_u32(0), vdupq_n_u32(0), vdupq_n_u32(0), vdupq_n_u32(0)};
        for (size_t i = 0; i < count; i++) {
            uint16_t weight = (uint16_t)weights[i];
            uint8x16_t values = vld1q_u8(rows + i * stride + at);
            uint16x8_t left = vmovl_u8(vget_low_u8(values));
            uint16x8_t right = vmovl_u8(vget_high_u8(values));
            sums[0] = vmlal_n_u16(sums[0], vget_low_u16(left), weight);
            sums[1] = vmlal_n_u16(sums[1], vget_high_u16(left), weight);
            sums[2] = vmlal_n_u16(sums[2], vget_low_u16(right), weight);
            sums[3] = vmlal_n_u16(sums[3], vget_high_u16(right), weight);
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
        uint32x4_t sum = vdupq_n_u32(0);
        for (size_t i = 0; i < own.runs[x].count; i += 2) {
            uint16x8_t pair = vmovl_u8(vld1_u8(row + (own.runs[x].first + i) * SF_PIXEL_BYTES));
            sum = vmlal_n_u16(sum, vget_low_u16(pair), (uint16_t)weights[i]);
            sum = vmlal_n_u16(sum, vget_high_u16(pair), (uint16_t)weights[i + 1]);
        }
        vst1_u8(out + x * SF_PIXEL_BYTES, narrow(sum, sum));
    }
}

const sf_resample_kernels sf_resample_neon = {down, across};
#endif
