#include "runtime/image/crop.h"

#include "sampler/seeding.h"

#include <math.h>

enum {
    GENERATOR = 3, /* 0 to 2 seed the generators of Python, NumPy and torch */
    ATTEMPTS = 10,
    MAX_REDUCTION = 8,
};

/* Each random draw has its own number, so turning off the flip does not change the crop. */
enum {
    DRAW_FLIP = 0,
    DRAW_OFFSET = 1, /* one for each axis */
    DRAW_SHAPE = 3,  /* two for each attempt */
    DRAW_VIEW = 100, /* one for each view after the first, which gives its seed */
};

uint64_t sf_crop_seed(uint64_t seed, uint64_t epoch, uint64_t position)
{
    return sf_augmentation_seed(SF_KEY_SAMPLE, seed, epoch, position, GENERATOR);
}

static double uniform(uint64_t seed, uint64_t draw, double low, double high)
{
    return low + (high - low) * ((double)(sf_key_fold(seed, draw) >> 11) * 0x1p-53);
}

/* Choose the crop's size as torchvision's RandomResizedCrop does. Returns false if no attempt fits
 * the image; `sides` is then the fallback, which is centred. */
static bool choose_sides(const sf_image_spec *spec, double width, double height, uint64_t seed,
                         double sides[SF_IMAGE_AXES])
{
    for (uint64_t draw = DRAW_SHAPE; draw < DRAW_SHAPE + 2 * ATTEMPTS; draw += 2) {
        double area = width * height * uniform(seed, draw, spec->scale[0], spec->scale[1]);
        double ratio = exp(uniform(seed, draw + 1, log(spec->ratio[0]), log(spec->ratio[1])));
        sides[SF_IMAGE_X] = nearbyint(sqrt(area * ratio));
        sides[SF_IMAGE_Y] = nearbyint(sqrt(area / ratio));
        if (sides[SF_IMAGE_X] > 0 && sides[SF_IMAGE_X] <= width && sides[SF_IMAGE_Y] > 0 &&
            sides[SF_IMAGE_Y] <= height)
            return true;
    }
    sides[SF_IMAGE_X] = fmax(fmin(width, nearbyint(height * spec->ratio[1])), 1);
    sides[SF_IMAGE_Y] = fmax(fmin(height, nearbyint(width / spec->ratio[0])), 1);
    return false;
}

static void crop_randomly(const sf_image_spec *spec, const uint32_t *whole, uint64_t seed,
                          sf_crop *crop)
{
    double sides[SF_IMAGE_AXES];
    bool is_anywhere =
        choose_sides(spec, whole[SF_IMAGE_X], whole[SF_IMAGE_Y], seed, sides) || spec->covers;
    for (unsigned axis = 0; axis < SF_IMAGE_AXES; axis++) {
        uint32_t side = (uint32_t)sides[axis];
        uint32_t spare = whole[axis] - side;
        uint32_t low = is_anywhere ? (uint32_t)(sf_key_fold(seed, DRAW_OFFSET + axis) % (spare + 1))
                                   : spare / 2;
        crop->axes[axis] = (sf_crop_axis){low, sides[axis] / spec->size[axis], low, low + side};
    }
}

/* Crop as torchvision's Resize followed by CenterCrop does. */
static void crop_centrally(const sf_image_spec *spec, const uint32_t *whole, sf_crop *crop)
{
    uint64_t shorter = sf_min(whole[SF_IMAGE_X], whole[SF_IMAGE_Y]);
    for (unsigned axis = 0; axis < SF_IMAGE_AXES; axis++) {
        uint64_t resized = (uint64_t)spec->centre_resize * whole[axis] / shorter;
        double step = whole[axis] / (double)resized;
        double margin = nearbyint((double)(resized - spec->size[axis]) / 2);
        crop->axes[axis] = (sf_crop_axis){margin * step, step, 0, whole[axis]};
    }
}

static void crop_nothing(const sf_image_spec *spec, const uint32_t *whole, sf_crop *crop)
{
    for (unsigned axis = 0; axis < SF_IMAGE_AXES; axis++)
        crop->axes[axis] =
            (sf_crop_axis){0, whole[axis] / (double)spec->size[axis], 0, whole[axis]};
}

uint64_t sf_crop_view_seed(uint64_t seed, uint32_t view)
{
    return view == 0 ? seed : sf_key_fold(seed, DRAW_VIEW + view);
}

sf_crop sf_crop_follow(const sf_image_spec *spec, const uint32_t *whole, const sf_crop *leader,
                       const sf_image_spec *leader_spec, const uint32_t *leader_whole)
{
    sf_crop crop = *leader;
    for (unsigned axis = 0; axis < SF_IMAGE_AXES; axis++) {
        const sf_crop_axis *given = &leader->axes[axis];
        uint64_t own = whole[axis];
        uint64_t other = leader_whole[axis];
        double scale = (double)own / (double)other;
        crop.axes[axis] = (sf_crop_axis){given->start * scale,
                                         given->step * scale *
                                             ((double)leader_spec->size[axis] / spec->size[axis]),
                                         (uint32_t)(given->low * own / other),
                                         (uint32_t)((given->high * own + other - 1) / other)};
    }
    return crop;
}

sf_crop sf_crop_choose(const sf_image_spec *spec, uint32_t width, uint32_t height, uint64_t seed)
{
    const uint32_t whole[SF_IMAGE_AXES] = {width, height};
    sf_crop crop = {.is_flipped = spec->flips && sf_key_fold(seed, DRAW_FLIP) >> 63};
    if (spec->centre_resize)
        crop_centrally(spec, whole, &crop);
    else if (spec->is_whole)
        crop_nothing(spec, whole, &crop);
    else
        crop_randomly(spec, whole, seed, &crop);
    return crop;
}

uint32_t sf_crop_max_reduction(const sf_crop *crop, uint32_t margin)
{
    uint32_t factor = MAX_REDUCTION;
    while (factor > 1 &&
           fmin(crop->axes[SF_IMAGE_X].step, crop->axes[SF_IMAGE_Y].step) < factor * margin)
        factor /= 2;
    return factor;
}

void sf_crop_reduce(sf_crop *crop, uint32_t factor)
{
    for (sf_crop_axis *axis = crop->axes; axis < crop->axes + SF_IMAGE_AXES; axis++)
        *axis = (sf_crop_axis){axis->start / factor, axis->step / factor, axis->low / factor,
                               (axis->high + factor - 1) / factor};
}
