#include "bindings/c/image_settings.h"

#include "bindings/c/sized_struct.h"
#include "runtime/image/decode_pool.h"

#include <math.h>

enum {
    MAX_SIDE = 16384,
};

static int read_interval(const char *name, const double given[2], double least, double most,
                         double out[2], sf_failure *failure)
{
    bool is_given = given[0] != 0 || given[1] != 0;
    out[0] = is_given ? given[0] : least;
    out[1] = is_given ? given[1] : most;
    if (out[0] > 0 && out[0] <= out[1] && isfinite(out[1]))
        return 0;
    return sf_fail(failure, SF_CAUSE_SETTING,
                   "%s must be two positive numbers, the lower first, not %g and %g", name, out[0],
                   out[1]);
}

static int read_levels(const sf_image_settings *settings, sf_image_spec *spec, sf_failure *failure)
{
    bool has_std = false;
    for (size_t channel = 0; channel < 3; channel++) {
        has_std |= settings->std[channel] != 0;
        spec->is_float |= has_std || settings->mean[channel] != 0;
    }
    for (size_t channel = 0; spec->is_float && channel < 3; channel++) {
        float mean = settings->mean[channel];
        float std = has_std ? settings->std[channel] : 1;
        if (!isfinite(mean) || !isnormal(std) || std < 0)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "mean must be finite and std positive, not %g and %g", mean, std);
        if (mean > 1)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "mean is %g, but pixels go from 0 to 1; divide mean and std by 255",
                           mean);
        for (int value = 0; value < 256; value++)
            spec->levels[channel][value] = ((float)value / 255 - mean) / std;
    }
    return 0;
}

static int check_crop(const sf_image_settings *settings, sf_failure *failure)
{
    if (settings->resize && settings->crop != SF_CROP_CENTER)
        return sf_fail(failure, SF_CAUSE_SETTING, "resize is for a centre crop");
    if ((settings->scale[0] != 0 || settings->ratio[0] != 0) && settings->crop != SF_CROP_RANDOM)
        return sf_fail(failure, SF_CAUSE_SETTING, "scale and ratio are for a random crop");
    if (settings->flip && settings->no_flip)
        return sf_fail(failure, SF_CAUSE_SETTING, "flip contradicts no_flip");
    if (settings->scale[0] > 1)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "scale is a share of the area, so it cannot start at %g",
                       settings->scale[0]);
    return 0;
}

int sf_image_settings_read(const sf_image_settings *given, sf_image_settings *settings,
                           sf_image_spec *spec, sf_failure *failure)
{
    if (sf_struct_read(given, offsetof(sf_image_settings, width), settings, sizeof *settings,
                       "sf_image_settings", failure) < 0)
        return SF_CAUSE_SETTING;
    uint32_t width = settings->width ? settings->width : settings->height;
    uint64_t longer = sf_max(width, settings->height);
    uint64_t resize = settings->resize ? settings->resize : longer * 8 / 7;
    *spec = (sf_image_spec){
        .size = {width, settings->height},
        .centre_resize = settings->crop == SF_CROP_CENTER ? (uint32_t)resize : 0,
        .flips = settings->flip || (settings->crop == SF_CROP_RANDOM && !settings->no_flip),
        .is_whole = settings->crop == SF_CROP_NONE,
        .filter = (sf_image_filter)settings->interpolation,
        .reduces = !settings->full_scale,
        .is_interleaved = settings->layout == SF_LAYOUT_NHWC,
        .max_pixels = settings->max_pixels ? settings->max_pixels : SF_DEFAULT_MAX_PIXELS,
    };
    if (sf_check_range("an image's height", settings->height, 1, MAX_SIDE, failure) ||
        sf_check_range("an image's width", width, 1, MAX_SIDE, failure) ||
        sf_check_range("crop", settings->crop, 0, SF_CROP_NONE, failure) ||
        sf_check_range("interpolation", settings->interpolation, 0, SF_INTERPOLATION_NEAREST,
                       failure) ||
        sf_check_range("layout", settings->layout, 0, SF_LAYOUT_NHWC, failure) ||
        sf_check_range("resize", resize, longer, 2 * (uint64_t)MAX_SIDE, failure) ||
        sf_check_range("threads", settings->threads, 0, SF_MAX_IMAGE_THREADS, failure) ||
        read_interval("scale", settings->scale, SF_DEFAULT_MIN_SCALE, SF_DEFAULT_MAX_SCALE,
                      spec->scale, failure) ||
        read_interval("ratio", settings->ratio, SF_DEFAULT_MIN_RATIO, SF_DEFAULT_MAX_RATIO,
                      spec->ratio, failure) ||
        check_crop(settings, failure))
        return SF_CAUSE_SETTING;
    return read_levels(settings, spec, failure);
}
