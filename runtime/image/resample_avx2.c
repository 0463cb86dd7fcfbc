#include "runtime/image/resample.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
/* The usual numbers of taps each get a copy of a kernel, in which its inner loop is unrolled. */
#define COPIED AVX2 inline __attribute__((always_inline))

AVX2 static __m256i load(const uint8_t *bytes)
{
    return _mm256_loadu_si256((const void *)bytes);
}

AVX2 static __m256i half(void)
{
    return _mm256_set1_epi32(1 << (SF_WEIGHT_BITS - 1));
}

AVX2 static __m256i narrow(__m256i low, __m256i high)
{
    return _mm256_packs_epi32(_mm256_srai_epi32(low, SF_WEIGHT_BITS),
                              _mm256_srai_epi32(high, SF_WEIGHT_BITS));
}

AVX2 static __m256i add_products(__m256i sum, __m256i pairs, __m256i weights)
{
    return _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, weights));
}

/* This blends two rows at a time. An odd count of weights is padded with a zero. */
COPIED static void down_by(uint8_t *restrict out, const uint8_t *rows, size_t stride, size_t bytes,
                           const int16_t *weights, uint32_t count, size_t pairs)
{
    const __m256i zero = _mm256_setzero_si256();
    for (size_t at = 0; at < bytes; at += sizeof(__m256i)) {
        __m256i sums[4] = {half(), half(), half(), half()};
        for (size_t i = 0; i < 2 * pairs; i += 2) {
            __m256i both = _mm256_broadcastd_epi32(_mm_loadu_si32(weights + i));
            __m256i upper = load(rows + i * stride + at);
            __m256i lower = load(rows + (i + 2 < 2 * pairs ? i + 1 : count - 1) * stride + at);
            __m256i left = _mm256_unpacklo_epi8(upper, lower);
            __m256i right = _mm256_unpackhi_epi8(upper, lower);
            sums[0] = add_products(sums[0], _mm256_unpacklo_epi8(left, zero), both);
            sums[1] = add_products(sums[1], _mm256_unpackhi_epi8(left, zero), both);
            sums[2] = add_products(sums[2], _mm256_unpacklo_epi8(right, zero), both);
            sums[3] = add_products(sums[3], _mm256_unpackhi_epi8(right, zero), both);
        }
        _mm256_storeu_si256((void *)(out + at), _mm256_packus_epi16(narrow(sums[0], sums[1]),
                                                                    narrow(sums[2], sums[3])));
    }
}

AVX2 static void down(uint8_t *out, const uint8_t *rows, size_t stride, size_t bytes,
                      const int16_t *weights, uint32_t count)
{
    if (count == 1) /* its weight is one */
        memcpy(out, rows, bytes);
    else if (count <= 2)
        down_by(out, rows, stride, bytes, weights, count, 1);
    else if (count <= 4)
        down_by(out, rows, stride, bytes, weights, count, 2);
    else if (count <= 6)
        down_by(out, rows, stride, bytes, weights, count, 3);
    else if (count <= 8)
        down_by(out, rows, stride, bytes, weights, count, 4);
    else
        down_by(out, rows, stride, bytes, weights, count, (count + 1) / 2);
}

/* This computes two outputs, one in each half of the result, four taps a step. */
COPIED static __m256i blend_two(const uint8_t *row, const sf_taps *taps, size_t low, size_t high,
                                size_t count)
{
    /* These shuffles pair the same channel of two neighbouring pixels, as 16-bit numbers. */
    const __m256i first_pair = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, 3, -1, 7, -1));
    const __m256i second_pair = _mm256_add_epi16(first_pair, _mm256_set1_epi16(8));
    __m256i sum = half();
    for (size_t i = 0; i < count; i += SF_TAPS_AT_ONCE) {
        __m256i pixels =
            _mm256_loadu2_m128i((const void *)(row + (taps->runs[high].first + i) * SF_PIXEL_BYTES),
                                (const void *)(row + (taps->runs[low].first + i) * SF_PIXEL_BYTES));
        __m256i weights = _mm256_set_m128i(_mm_loadu_si64(taps->weights + high * taps->stride + i),
                                           _mm_loadu_si64(taps->weights + low * taps->stride + i));
        sum = add_products(sum, _mm256_shuffle_epi8(pixels, first_pair),
                           _mm256_shuffle_epi32(weights, 0x00));
        sum = add_products(sum, _mm256_shuffle_epi8(pixels, second_pair),
                           _mm256_shuffle_epi32(weights, 0x55));
    }
    return sum;
}

/* All outputs take `count` taps, since a branch that follows their runs is often mispredicted. */
COPIED static void across_by(uint8_t *out, const uint8_t *row, const sf_taps *taps, size_t count)
{
    const sf_taps own = *taps; /* a local copy, which `out` cannot alias */
    size_t x = 0;
    for (; x + 4 <= own.outputs; x += 4) {
        __m256i words = narrow(blend_two(row, &own, x, x + 2, count),
                               blend_two(row, &own, x + 1, x + 3, count));
        _mm_storeu_si128(
            (void *)(out + x * SF_PIXEL_BYTES),
            _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
    }
    for (; x < own.outputs; x++) {
        __m256i sum = blend_two(row, &own, x, x, count);
        __m128i words = _mm256_castsi256_si128(narrow(sum, sum));
        _mm_storeu_si32(out + x * SF_PIXEL_BYTES, _mm_packus_epi16(words, words));
    }
}

AVX2 static void across(uint8_t *out, const uint8_t *row, const sf_taps *taps)
{
    if (taps->longest <= 4)
        across_by(out, row, taps, 4);
    else if (taps->longest <= 8)
        across_by(out, row, taps, 8);
    else
        across_by(out, row, taps, taps->longest);
}

const sf_resample_kernels sf_resample_avx2 = {down, across};
#endif
