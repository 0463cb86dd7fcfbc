#include "runtime/image/resample.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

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
AVX2 static void down(uint8_t *out, const uint8_t *rows, size_t stride, size_t bytes,
                      const int16_t *weights, uint32_t count)
{
    const __m256i zero = _mm256_setzero_si256();
    for (size_t at = 0; at < bytes; at += sizeof(__m256i)) {
        __m256i sums[4] = {half(), half(), half(), half()};
        for (size_t i = 0; i < count; i += 2) {
            __m256i both = _mm256_broadcastd_epi32(_mm_loadu_si32(weights + i));
            __m256i upper = load(rows + i * stride + at);
            __m256i lower = load(rows + sf_min(i + 1, count - 1) * stride + at);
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

/* This computes two outputs at a time, one in each half of a register, four taps a step. */
AVX2 static void across(uint8_t *out, const uint8_t *row, const sf_taps *taps)
{
    /* These shuffles pair the same channel of two neighbouring pixels, as 16-bit numbers. */
    const __m256i first_pair = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, 3, -1, 7, -1));
    const __m256i second_pair = _mm256_add_epi16(first_pair, _mm256_set1_epi16(8));
    const sf_taps own = *taps; /* a local copy, which `out` cannot alias */
    for (size_t x = 0; x < own.outputs; x += 2) {
        size_t next = sf_min(x + 1, own.outputs - 1);
        size_t count = sf_max(own.runs[x].count, own.runs[next].count);
        __m256i sum = half();
        for (size_t i = 0; i < count; i += SF_TAPS_AT_ONCE) {
            __m256i pixels = _mm256_loadu2_m128i(
                (const void *)(row + (own.runs[next].first + i) * SF_PIXEL_BYTES),
                (const void *)(row + (own.runs[x].first + i) * SF_PIXEL_BYTES));
            __m256i weights = _mm256_set_m128i(_mm_loadu_si64(own.weights + next * own.stride + i),
                                               _mm_loadu_si64(own.weights + x * own.stride + i));
            sum = add_products(sum, _mm256_shuffle_epi8(pixels, first_pair),
                               _mm256_shuffle_epi32(weights, 0x00));
            sum = add_products(sum, _mm256_shuffle_epi8(pixels, second_pair),
                               _mm256_shuffle_epi32(weights, 0x55));
        }
        __m256i words = narrow(sum, sum);
        __m256i both = _mm256_packus_epi16(words, words);
        _mm_storeu_si64(
            out + x * SF_PIXEL_BYTES,
            _mm_unpacklo_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)));
    }
}

const sf_resample_kernels sf_resample_avx2 = {down, across};
#endif
