// Resizes two axes of a tensor of type T, which is float unless MODE is kNearest.

// Output `index` of an axis lies at `centre` in the input, and reads taps [first, last].
typedef struct {
  float centre, squeeze;
  int first, last;
} Stencil;

static float coordinate(int mapping, const ResizedAxis* axis, float scale, float x) {
  const float inputs = axis->inputs, outputs = axis->outputs.value;
  const float centred = (x + 0.5f) / scale - 0.5f;
  if (inputs == outputs && scale == 1.0f) return x;
  switch (mapping) {
    case kSymmetric:
      return inputs / 2.0f * (1.0f - outputs / (scale * inputs)) + centred;
    case kPytorchHalfPixel:
      return outputs > 1.0f ? centred : 0.0f;
    case kAlignCorners:
      return outputs > 1.0f ? x * (inputs - 1.0f) / (outputs - 1.0f) : 0.0f;
    case kAsymmetric:
      return x / scale;
    case kHalfPixelForNn:
      return (x + 0.5f) / scale;
    default:
      return centred;
  }
}

static float nearest(int rounding, float x, bool shrinks) {
  if (rounding == kPreferFloor) return ceil(x - 0.5f);
  if (rounding == kPreferCeil) return floor(x + 0.5f);
  return rounding == kCeil || (rounding == kLegacy && shrinks) ? ceil(x) : floor(x);
}

static Stencil stencil_of(const Interpolation* how, const ResizedAxis* axis,
                          global const float* scales, int index) {
  const float given = axis->scale_index < 0 ? axis->scale : scales[axis->scale_index];
  const float scale = given > 0.0f ? given : 1.0f;  // the tuner's zeros would make endless filters
  // To antialias is to widen the filter by as much as the axis shrinks.
  Stencil s = {coordinate(how->mapping, axis, scale, index),
               how->antialias ? fmin(scale, 1.0f) : 1.0f};
  const int radius = ceil(RADIUS / s.squeeze);
  s.first = MODE == kNearest ? nearest(how->rounding, s.centre, scale < 1.0f)
                             : floor(s.centre) + 1 - radius;
  s.last = s.first + 2 * radius - 1;
  if (how->exclude_outside) {
    s.first = max(s.first, 0);
    s.last = min(s.last, axis->inputs - 1);
  }
  return s;
}

static int offset_along(const ResizedAxis* axis, int tap) {
  return clamp(tap, 0, axis->inputs - 1) * axis->inner.value;
}

kernel void resize(int count, Interpolation how, ResizedAxis outer, ResizedAxis inner,
                   TENSOR(scales), TENSOR(x), TENSOR(y)) {
  const int i = get_global_id(0);
  if (i >= count) return;
  int rest = i;
  const int column = peel(&rest, inner.inner);
  const Stencil across = stencil_of(&how, &inner, DATA(float, scales), peel(&rest, inner.outputs));
  const int between = peel(&rest, outer.inner);
  const Stencil down = stencil_of(&how, &outer, DATA(float, scales), peel(&rest, outer.outputs));
  const int line = inner.inputs * inner.inner.value;
  global const T* x =
      DATA(T, x) + (rest * outer.inputs * outer.inner.value + between) * line + column;

  if (MODE == kNearest) {
    DATA(T, y)[i] = x[offset_along(&outer, down.first) * line + offset_along(&inner, across.first)];
    return;
  }
  float sum = 0.0f, total = 0.0f;
  for (int v = down.first; v <= down.last; ++v) {
    const float row_weight = weight_at((v - down.centre) * down.squeeze, how.cubic_a);
    for (int u = across.first; u <= across.last; ++u) {
      const float weight =
          row_weight * weight_at((u - across.centre) * across.squeeze, how.cubic_a);
      // A tap of no weight must not spread a NaN.
      if (weight != 0.0f)
        sum += weight * x[offset_along(&outer, v) * line + offset_along(&inner, u)];
      total += weight;
    }
  }
  DATA(T, y)[i] = sum / total;
}
