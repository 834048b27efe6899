//===- Simd.h - The hot loops, built for each vector width ------*- C++ -*-===//

#ifndef ATTN_EMULATOR_SUPPORT_SIMD_H
#define ATTN_EMULATOR_SUPPORT_SIMD_H

#include "Support/Floats.h"
#include "Support/Lanes.h"

#include <cstddef>

namespace attn::emulator {

/// Every function here gives the same bits on every x86-64 processor, unless an
/// MMA's product leaves f32's normal range.
namespace simd {

void join(uint32_t *into, const uint32_t *from, size_t count);

LaneMask nonZero(const Lanes<uint32_t> &values);

/// Extends the low `bits` of each value. `high` is only read for 64 bits.
void extend(Wide &out, const Lanes<uint32_t> &low, const Lanes<uint32_t> &high,
            unsigned bits, bool isSigned);

/// One half of each value, after the same extension.
void split(Lanes<uint32_t> &out, const Wide &in, unsigned half, unsigned bits,
           bool isSigned);

enum class FloatOp : uint8_t { Add, Sub, Mul, Fma, Min, Max, Exp2 };

/// Applies `op` to the f32 bits in `in`, which holds `count` operands.
void arithmetic(FloatOp op, bool flush, Lanes<uint32_t> &out,
                const Lanes<uint32_t> *const *in, unsigned count);

/// Rounds f32 bits to the nearest value of a format of at most 16 bits.
void narrow(const FormatInfo &info, bool saturate, Lanes<uint32_t> &out,
            const Lanes<uint32_t> &in);

/// Decodes `count` densely packed values of one, two or four bytes.
void widen(Format format, float *out, const std::byte *in, size_t count);

/// The most rows or columns, and the most depth, of one MMA.
constexpr unsigned maxExtent = 256;
constexpr unsigned maxDepth = 32;
using Panel = std::array<std::array<float, maxExtent + 16>, maxDepth>;
using LanePanel = std::array<Lanes<float>, maxDepth>;

/// `d[n][lane] += a[k][lane] * b[k][first + n]` for `columns` columns, which
/// is a multiple of four.
void multiplyColumns(Words *d, unsigned columns, const LanePanel &a,
                     const Panel &b, unsigned first, unsigned depth);

/// The same for a warp's 16-row accumulator fragment, which has four registers
/// for every eight columns. `upper` and `lower` hold each lane's two rows of A.
void multiplyFragment(Words *const *d, unsigned columns, const LanePanel &upper,
                      const LanePanel &lower, const Panel &b, unsigned depth);

/// `d[lane] += a[k][lane] * b[k][lane]`, as an H100 adds products of 8-bit
/// floats. Each term keeps 13 bits below the largest exponent among the terms,
/// and the sum keeps 13 below its own. Other bits are cut off.
void addFp8Products(Lanes<uint32_t> &d, const LanePanel &a, Format aFormat,
                    const LanePanel &b, Format bFormat);

} // namespace simd

} // namespace attn::emulator

#endif // ATTN_EMULATOR_SUPPORT_SIMD_H
