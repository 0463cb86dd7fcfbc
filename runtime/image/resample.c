#include "runtime/image/resample.h"

#include "io/base/vector.h"

#include <math.h>

static double tent(double distance)
{
    double weight = 1 - fabs(distance);
    return weight > 0 ? weight : 0;
}

/* Keys' cubic, with a = -0.5. */
static double cubic(double distance)
{
    double x = fabs(distance);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((5 - x) * x - 8) * x / 2 + 2 : 0;
}

static struct sf_tap_run run_around(const sf_crop_axis *axis, double centre, double support)
{
    int64_t first = (int64_t)(centre - support + 0.5);
    first = first > axis->low ? first : axis->low;
    uint64_t end = sf_min((uint64_t)(centre + support + 0.5), axis->high);
    return (struct sf_tap_run){(uint32_t)first, (uint32_t)(end - (uint64_t)first)};
}

/* Rounding the running sum, and not each weight, makes the weights add up exactly. */
static inline void weigh(int16_t *weights, double *sums, struct sf_tap_run run, double centre,
                         double support, double (*shape)(double))
{
    double offset = run.first + 0.5 - centre;
    double total = 0;
    for (uint32_t i = 0; i < run.count; i++) {
        total += shape((offset + i) / support);
        sums[i] = total;
    }
    int given = 0;
    for (uint32_t i = 0; i < run.count; i++) {
        int due = (int)lrint(sums[i] / total * (1 << SF_WEIGHT_BITS));
        weights[i] = (int16_t)(due - given);
        given = due;
    }
}

/* Pillow adds up its steps from the start of the crop, or of the image that it crops afterwards.
 * The rounding of that sum decides which of two equally near pixels it takes. */
static double first_nearest(const sf_crop_axis *axis)
{
    double lead = axis->start - axis->low;
    double steps = nearbyint(lead / axis->step);
    if (fabs(lead - steps * axis->step) > 1e-6)
        return lead + axis->step / 2;
    double at = axis->step / 2;
    for (uint64_t i = 0; i < (uint64_t)steps; i++)
        at += axis->step;
    return at;
}

bool sf_taps_make(sf_taps *taps, const sf_crop_axis *axis, uint32_t outputs, sf_image_filter filter,
                  bool is_reversed)
{
    double width = fmax(axis->step, 1);
    double support = filter == SF_FILTER_BICUBIC   ? 2 * width
                     : filter == SF_FILTER_NEAREST ? 0.5
                                                   : width;
    taps->outputs = outputs;
    taps->longest = 0;
    taps->stride = (uint32_t)sf_round_up((uint64_t)(2 * support) + 2, SF_TAPS_AT_ONCE);
    size_t weights = (size_t)outputs * taps->stride;
    if (!sf_vector_reserve(&taps->sums, &taps->sum_capacity, taps->stride, sizeof *taps->sums) ||
        !sf_vector_reserve(&taps->runs, &taps->run_capacity, outputs, sizeof *taps->runs) ||
        !sf_vector_reserve(&taps->weights, &taps->weight_capacity, weights, sizeof *taps->weights))
        return false;
    memset(taps->weights, 0, weights * sizeof *taps->weights);
    double nearest = filter == SF_FILTER_NEAREST ? first_nearest(axis) : 0;
    for (uint32_t i = 0; i < outputs; i++) {
        double centre = axis->start + (i + 0.5) * axis->step;
        struct sf_tap_run run = run_around(axis, centre, support);
        size_t output = is_reversed ? outputs - 1 - i : i;
        int16_t *own = taps->weights + output * taps->stride;
        if (filter == SF_FILTER_BILINEAR) {
            weigh(own, taps->sums, run, centre, width, tent);
        } else if (filter == SF_FILTER_BICUBIC) {
            weigh(own, taps->sums, run, centre, width, cubic);
        } else {
            run = (struct sf_tap_run){
                (uint32_t)sf_min(axis->low + (uint64_t)nearest, axis->high - 1), 1};
            nearest += axis->step;
            *own = 1 << SF_WEIGHT_BITS;
        }
        taps->low = i == 0 ? run.first : taps->low;
        taps->high = run.first + run.count;
        taps->longest = (uint32_t)sf_max(taps->longest, run.count);
        taps->runs[output] = (struct sf_tap_run){run.first - taps->low, run.count};
    }
    return true;
}

void sf_taps_free(sf_taps *taps)
{
    free(taps->runs);
    free(taps->weights);
    free(taps->sums);
    *taps = (sf_taps){0};
}

static uint8_t blend(const uint8_t *values, size_t stride, const int16_t *weights, uint32_t count)
{
    int32_t sum = 1 << (SF_WEIGHT_BITS - 1);
    for (uint32_t i = 0; i < count; i++)
        sum += values[i * stride] * weights[i];
    return (uint8_t)(sum < 0 ? 0 : sf_min((uint32_t)sum >> SF_WEIGHT_BITS, UINT8_MAX));
}

static void down(uint8_t *out, const uint8_t *rows, size_t stride, size_t bytes,
                 const int16_t *weights, uint32_t count)
{
    for (size_t at = 0; at < bytes; at++)
        out[at] = blend(rows + at, stride, weights, count);
}

static void across(uint8_t *out, const uint8_t *row, const sf_taps *taps)
{
    for (size_t x = 0; x < taps->outputs; x++) {
        const uint8_t *first = row + (size_t)taps->runs[x].first * SF_PIXEL_BYTES;
        for (size_t channel = 0; channel < SF_PIXEL_BYTES; channel++)
            *out++ = blend(first + channel, SF_PIXEL_BYTES, taps->weights + x * taps->stride,
                           taps->runs[x].count);
    }
}

const sf_resample_kernels sf_resample_plain = {down, across};

const sf_resample_kernels *sf_resample_fastest(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") ? &sf_resample_avx2 : &sf_resample_plain;
#elif defined(__aarch64__)
    return &sf_resample_neon; /* every such CPU has it */
#else
    return &sf_resample_plain;
#endif
}
