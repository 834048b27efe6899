//===- Simd.cpp - The hot loops, built for each vector width --------------===//

#include "Support/Simd.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#ifdef __x86_64__
#define ATTN_VECTORIZED                                                        \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), \
                 min_vector_width(512)))
#else
#define ATTN_VECTORIZED
#endif

namespace attn::emulator {

namespace simd {

constexpr uint32_t signBit = 0x80000000;
constexpr uint32_t infinity = 0x7f800000;
constexpr uint32_t canonicalNaN = 0x7fffffff;

ATTN_VECTORIZED void join(uint32_t *into, const uint32_t *from, size_t count) {
  for (size_t i = 0; i < count; ++i)
    into[i] = std::max(into[i], from[i]);
}

ATTN_VECTORIZED LaneMask nonZero(const Lanes<uint32_t> &values) {
  LaneMask mask = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    mask |= values[lane] != 0 ? laneBit(lane) : 0;
  return mask;
}

ATTN_VECTORIZED void extend(Wide &out, const Lanes<uint32_t> &low,
                            const Lanes<uint32_t> &high, unsigned bits,
                            bool isSigned) {
  uint64_t mask = lowBits(bits), sign = uint64_t(isSigned) << (bits - 1);
  for (unsigned lane = 0; lane < warpSize; ++lane)
    out[lane] =
        (((uint64_t(high[lane]) << 32 | low[lane]) & mask) ^ sign) - sign;
}

ATTN_VECTORIZED void split(Lanes<uint32_t> &out, const Wide &in, unsigned half,
                           unsigned bits, bool isSigned) {
  uint64_t mask = lowBits(bits), sign = uint64_t(isSigned) << (bits - 1);
  for (unsigned lane = 0; lane < warpSize; ++lane)
    out[lane] = (((in[lane] & mask) ^ sign) - sign) >> 32 * half;
}

static bool isNaN(uint32_t bits) { return (bits & ~signBit) > infinity; }

static uint32_t flushed(uint32_t bits, bool flush) {
  return flush && (bits & infinity) == 0 ? bits & signBit : bits;
}

/// An integer that orders floats, with -0 below +0.
static int32_t rank(uint32_t bits) {
  return int32_t(bits ^ (uint32_t(int32_t(bits) >> 31) >> 1));
}

[[gnu::always_inline]] static inline float exp2(float x) {
  float clamped = std::min(x > -160.0F ? x : -160.0F, 160.0F);
  constexpr float shifter = 12582912.0F;
  float whole = (clamped + shifter) - shifter;
  float f = clamped - whole;
  float series = 1.5252734e-5F;
  for (float term : {1.5403530e-4F, 1.3333558e-3F, 9.6181291e-3F, 5.5504109e-2F,
                     2.4022651e-1F, 6.9314718e-1F, 1.0F})
    series = series * f + term;
  // Two factors, since the whole power may be outside the normal range.
  int half = int(whole) / 2;
  float result = series * asFloat(uint32_t(half + 127) << 23) *
                 asFloat(uint32_t(int(whole) - half + 127) << 23);
  return isNaN(asBits(x)) ? x : result;
}

ATTN_VECTORIZED void arithmetic(FloatOp op, bool flush, Lanes<uint32_t> &out,
                                const Lanes<uint32_t> *const *in,
                                unsigned count) {
  std::array<Lanes<float>, 3> operands;
  for (unsigned i = 0; i < count; ++i)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      operands[i][lane] = asFloat(flushed((*in[i])[lane], flush));
  auto &[a, b, c] = operands;
  switch (op) {
  case FloatOp::Add:
    for (unsigned lane = 0; lane < warpSize; ++lane)
      a[lane] += b[lane];
    break;
  case FloatOp::Sub:
    for (unsigned lane = 0; lane < warpSize; ++lane)
      a[lane] -= b[lane];
    break;
  case FloatOp::Mul:
    for (unsigned lane = 0; lane < warpSize; ++lane)
      a[lane] *= b[lane];
    break;
  case FloatOp::Fma:
    for (unsigned lane = 0; lane < warpSize; ++lane)
      a[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
    break;
  case FloatOp::Min:
  case FloatOp::Max:
    for (unsigned i = 1; i < count; ++i)
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        uint32_t x = asBits(a[lane]), y = asBits(operands[i][lane]);
        bool better = (rank(x) < rank(y)) == (op == FloatOp::Max);
        a[lane] = asFloat(isNaN(x) || (better && !isNaN(y)) ? y : x);
      }
    break;
  case FloatOp::Exp2:
    for (unsigned lane = 0; lane < warpSize; ++lane)
      a[lane] = exp2(a[lane]);
    break;
  }
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    uint32_t bits = asBits(a[lane]);
    out[lane] = isNaN(bits) ? canonicalNaN : flushed(bits, flush);
  }
}

ATTN_VECTORIZED void narrow(const FormatInfo &info, bool saturate,
                            Lanes<uint32_t> &out, const Lanes<uint32_t> &in) {
  uint32_t dropped = 23 - info.fractionBits;
  uint32_t rebias = uint32_t(127 - info.bias()) << 23;
  uint32_t smallestNormal = rebias + (1U << 23);
  // Adding this leaves a subnormal result, rounded, in the low bits.
  uint32_t shifter = smallestNormal + (dropped << 23);
  uint32_t limit = saturate ? info.largest : info.infinity;
  uint32_t sign = info.signBit(), nan = info.nan;
  Lanes<uint32_t> result;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    uint32_t magnitude = in[lane] & ~signBit;
    uint32_t tie = (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
    uint32_t normal = (magnitude - rebias + tie) >> dropped;
    uint32_t tiny = asBits(asFloat(magnitude) + asFloat(shifter)) - shifter;
    uint32_t bits = std::min(magnitude < smallestNormal ? tiny : normal, limit);
    bits |= (in[lane] & signBit) != 0 ? sign : 0;
    result[lane] = magnitude > infinity ? nan : bits;
  }
  out = result;
}

template <typename Storage>
[[gnu::always_inline]] static inline void
widenSmall(const FormatInfo &info, float *out, const std::byte *in,
           size_t count) {
  uint32_t dropped = 23 - info.fractionBits;
  uint32_t rebias = uint32_t(127 - info.bias()) << 23;
  uint32_t smallestNormal = rebias + (1U << 23);
  uint32_t sign = info.signBit(), largest = info.largest;
  uint32_t infinite = info.infinity == info.nan ? 0 : info.infinity;
  for (size_t i = 0; i < count; ++i) {
    Storage bits;
    std::memcpy(&bits, in + i * sizeof(bits), sizeof(bits));
    uint32_t magnitude = bits & (sign - 1);
    uint32_t normal = (magnitude << dropped) + rebias;
    uint32_t tiny =
        asBits(asFloat(normal + (1U << 23)) - asFloat(smallestNormal));
    uint32_t special = magnitude == infinite ? infinity : canonicalNaN;
    uint32_t finite = normal < smallestNormal ? tiny : normal;
    out[i] = asFloat((magnitude > largest ? special : finite) |
                     ((bits & sign) != 0 ? signBit : 0));
  }
}

ATTN_VECTORIZED void widen(Format format, float *out, const std::byte *in,
                           size_t count) {
  if (format == Format::TF32) {
    for (size_t i = 0; i < count; ++i) {
      uint32_t bits;
      std::memcpy(&bits, in + i * sizeof(bits), sizeof(bits));
      out[i] = asFloat(bits & 0xffffe000);
    }
  } else if (format == Format::BF16) {
    for (size_t i = 0; i < count; ++i) {
      uint16_t bits;
      std::memcpy(&bits, in + i * sizeof(bits), sizeof(bits));
      out[i] = asFloat(uint32_t(bits) << 16);
    }
  } else if (format == Format::F16) {
    widenSmall<uint16_t>(infoOf(format), out, in, count);
  } else {
    widenSmall<uint8_t>(infoOf(format), out, in, count);
  }
}

// Products of MMA inputs are exact unless they leave f32's normal range, so
// only then does fusing change a result.
#pragma STDC FP_CONTRACT ON

using HalfWarp [[gnu::vector_size(64), gnu::aligned(4), gnu::may_alias]] =
    float;
using EightColumns [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] =
    float;

static HalfWarp *halves(Words &words) {
  return reinterpret_cast<HalfWarp *>(words.values.data());
}

static const HalfWarp *halves(const Lanes<float> &values) {
  return reinterpret_cast<const HalfWarp *>(values.data());
}

ATTN_VECTORIZED void multiplyColumns(Words *d, unsigned columns,
                                     const LanePanel &a, const Panel &b,
                                     unsigned first, unsigned depth) {
  for (unsigned n = 0; n < columns; n += 4)
    for (unsigned half = 0; half < 2; ++half) {
      HalfWarp d0 = halves(d[n])[half], d1 = halves(d[n + 1])[half];
      HalfWarp d2 = halves(d[n + 2])[half], d3 = halves(d[n + 3])[half];
      for (unsigned k = 0; k < depth; ++k) {
        HalfWarp rows = halves(a[k])[half];
        const float *column = &b[k][first + n];
        d0 += rows * column[0];
        d1 += rows * column[1];
        d2 += rows * column[2];
        d3 += rows * column[3];
      }
      halves(d[n])[half] = d0;
      halves(d[n + 1])[half] = d1;
      halves(d[n + 2])[half] = d2;
      halves(d[n + 3])[half] = d3;
    }
}

ATTN_VECTORIZED void multiplyFragment(Words *const *d, unsigned columns,
                                      const LanePanel &upper,
                                      const LanePanel &lower, const Panel &b,
                                      unsigned depth) {
  for (unsigned n = 0; n < columns; n += 8, d += 4)
    for (unsigned half = 0; half < 2; ++half) {
      HalfWarp d0 = halves(*d[0])[half], d1 = halves(*d[1])[half];
      HalfWarp d2 = halves(*d[2])[half], d3 = halves(*d[3])[half];
      for (unsigned k = 0; k < depth; ++k) {
        EightColumns row = *reinterpret_cast<const EightColumns *>(&b[k][n]);
        HalfWarp even = __builtin_shufflevector(row, row, 0, 2, 4, 6, 0, 2, 4,
                                                6, 0, 2, 4, 6, 0, 2, 4, 6);
        HalfWarp odd = __builtin_shufflevector(row, row, 1, 3, 5, 7, 1, 3, 5, 7,
                                               1, 3, 5, 7, 1, 3, 5, 7);
        d0 += halves(upper[k])[half] * even;
        d1 += halves(upper[k])[half] * odd;
        d2 += halves(lower[k])[half] * even;
        d3 += halves(lower[k])[half] * odd;
      }
      halves(*d[0])[half] = d0;
      halves(*d[1])[half] = d1;
      halves(*d[2])[half] = d2;
      halves(*d[3])[half] = d3;
    }
}

/// 2 to the exponent of `x`, in a format whose normal numbers start at `least`.
static float unitOf(float x, float least) {
  return x == 0 ? 0 : std::max(asFloat(asBits(x) & infinity), least);
}

ATTN_VECTORIZED void addFp8Products(Lanes<uint32_t> &d, const LanePanel &a,
                                    Format aFormat, const LanePanel &b,
                                    Format bFormat) {
  constexpr unsigned keptBits = 13;
  constexpr float steps = 1 << keptBits;
  constexpr uint32_t kept = ~0U << (23 - keptBits);
  float aLeast = std::ldexp(1.0F, 1 - infoOf(aFormat).bias());
  float bLeast = std::ldexp(1.0F, 1 - infoOf(bFormat).bias());

  // A product is not normalised: its exponent is the sum of its inputs'.
  Lanes<float> unit, inverse, sum, uncut;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    uncut[lane] = asFloat(d[lane]);
    unit[lane] = std::max(asFloat(d[lane] & infinity), FLT_MIN);
  }
  for (unsigned k = 0; k < maxDepth; ++k)
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      uncut[lane] += a[k][lane] * b[k][lane];
      unit[lane] = std::max(unit[lane], unitOf(a[k][lane], aLeast) *
                                            unitOf(b[k][lane], bLeast));
    }
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    inverse[lane] = 1 / unit[lane];
    sum[lane] = std::trunc(asFloat(d[lane]) * inverse[lane] * steps);
  }
  for (unsigned k = 0; k < maxDepth; ++k)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      sum[lane] += std::trunc(a[k][lane] * b[k][lane] * inverse[lane] * steps);
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    uint32_t bits = asBits(uncut[lane]);
    // Adding zero turns -0 into 0.
    uint32_t cut = asBits(sum[lane] / steps * unit[lane] + 0.0F) & kept;
    d[lane] = isNaN(bits)                     ? canonicalNaN
              : (bits & ~signBit) == infinity ? bits
                                              : cut;
  }
}

} // namespace simd

} // namespace attn::emulator
