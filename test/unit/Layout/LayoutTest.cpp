//===- LayoutTest.cpp - Properties of layouts and descriptors -------------===//
//
// The expected values restate the PTX ISA, in other terms than lib/Layout uses.
//
//===----------------------------------------------------------------------===//

#include "attn/Layout/Descriptors.h"
#include "attn/Layout/Span.h"
#include "attn/Layout/TileLayout.h"
#include "attn/Layout/Tma.h"

#include <gmock/gmock.h>

#include <bit>
#include <fstream>
#include <iterator>
#include <map>
#include <set>
#include <sstream>

using namespace mlir::attn;

namespace {

std::vector<TileLayout> getTileLayouts() {
  std::vector<TileLayout> layouts;
  for (int64_t columns : {0, 8, 24, 176}) {
    for (int64_t rows : {64, 128, 192})
      layouts.push_back(TileLayout::fragment(rows, columns));
    layouts.push_back(TileLayout::laneFragment(128, columns));
    layouts.push_back(TileLayout::rowPerThread(128, columns));
  }
  return layouts;
}

std::vector<SmemLayout> getSmemLayouts() {
  std::vector<SmemLayout> layouts;
  for (int64_t bits : {4, 8, 16, 32})
    for (int64_t swizzle : {32, 64, 128})
      for (int64_t slabs : {1, 3})
        for (int64_t parentRows : {32, 72})
          layouts.push_back(
              {32, slabs * swizzle * 8 / bits, bits, swizzle, parentRows});
  return layouts;
}

Position locate(const TileLayout &layout, int64_t thread, int64_t reg) {
  Position first = layout.threadPosition(thread);
  Position step = layout.registerPosition(reg);
  return {first.row + step.row, first.column + step.column};
}

/// Where an MMA finds element (mn, k) of one instruction's operand.
int64_t decodeAddress(uint64_t descriptor, int64_t start, bool kMajor,
                      int64_t bits, int64_t mn, int64_t k) {
  int64_t leading = (descriptor >> 16 & 0x3FFF) * 16;
  int64_t stride = (descriptor >> 32 & 0x3FFF) * 16;
  int64_t width = 256 >> (descriptor >> 62);
  int64_t address =
      start + (kMajor
                   ? mn / 8 * stride + mn % 8 * width + k * bits / 8
                   : mn * bits / 8 / width * leading + mn * bits / 8 % width +
                         k % 8 * width + k / 8 * stride);
  return address ^ (address / 128 % (width / 16) * 16);
}

} // namespace

TEST(TileLayout, HoldsEachElementOnceAndEachRowValueWhereItsRowIs) {
  for (const TileLayout &layout : getTileLayouts()) {
    std::map<std::pair<int64_t, int64_t>, int64_t> holders, expected;
    for (int64_t thread = 0; thread < kWarpgroupThreads; ++thread)
      for (int64_t reg = 0; reg < layout.registers(); ++reg) {
        Position position = locate(layout, thread, reg);
        ++holders[{position.row, position.column}];
      }
    for (int64_t row = 0; row < layout.rows; ++row)
      for (int64_t column = 0; column < std::max(layout.columns, 1L); ++column)
        expected[{row, column}] = layout.columns ? 1 : layout.lanesPerRow;
    EXPECT_EQ(holders, expected);
  }
}

TEST(TileLayout, FindsARegistersRowValueAndNeighbour) {
  for (const TileLayout &layout : getTileLayouts()) {
    TileLayout perRow = layout;
    perRow.columns = 0;
    for (int64_t reg = 0; reg < layout.registers(); ++reg) {
      Position position = layout.registerPosition(reg);
      EXPECT_EQ(layout.registerAt(layout.rowOf(reg), position.column), reg);
      EXPECT_EQ(perRow.registerPosition(layout.rowOf(reg)).row, position.row);
      if (layout.columns && reg % 2 == 0)
        EXPECT_EQ(layout.registerPosition(reg + 1),
                  (Position{position.row, position.column + 1}));
    }
  }
}

TEST(TileLayout, FragmentIsWgmmasAccumulator) {
  TileLayout layout = TileLayout::fragment(64, 176);
  for (int64_t t = 0; t < kWarpgroupThreads; ++t)
    for (int64_t r = 0; r < layout.registers(); ++r)
      ASSERT_EQ(locate(layout, t, r),
                (Position{t / 32 * 16 + t % 32 / 4 + 8 * (r / 2 % 2),
                          8 * (r / 4) + 2 * (t % 4) + r % 2}));
}

TEST(TileLayout, TmemLayoutsKeepAWarpInItsOwnLanes) {
  for (const TileLayout &layout :
       {TileLayout::laneFragment(128, 24), TileLayout::rowPerThread(128, 24)})
    for (int64_t thread = 0; thread < kWarpgroupThreads; ++thread)
      for (int64_t reg = 0; reg < layout.registers(); ++reg)
        ASSERT_EQ(locate(layout, thread, reg).row / 32, thread / 32);
}

TEST(PowersOfTwo, CoverAnyWidthLargestFirst) {
  EXPECT_THAT(splitIntoPowersOfTwo(112, 128),
              testing::ElementsAre(Span{0, 64}, Span{64, 32}, Span{96, 16}));
  for (int64_t limit : {1, 32, 128})
    for (int64_t total = 0; total <= 512; ++total) {
      std::vector<Span> spans = splitIntoPowersOfTwo(total, limit);
      int64_t end = 0, previous = limit;
      for (Span span : spans) {
        EXPECT_TRUE(span.offset == end && span.size <= previous &&
                    std::has_single_bit(uint64_t(span.size)));
        end += previous = span.size;
      }
      EXPECT_EQ(end, total);
      EXPECT_EQ(std::ssize(spans),
                total / limit + std::popcount(uint64_t(total % limit)));
    }
}

TEST(SmemLayout, GivesEachElementItsOwnPlaceInItsSlab) {
  for (const SmemLayout &layout : getSmemLayouts()) {
    std::set<int64_t> taken;
    for (int64_t row = 0; row < layout.rows; ++row)
      for (int64_t column = 0; column < layout.columns; ++column) {
        int64_t offset = layout.offset(row, column);
        // Narrow elements fill a byte from its low bits up.
        int64_t bit = 8 * offset + column * layout.elementBits % 8;
        ASSERT_TRUE(taken.insert(bit).second);
        ASSERT_EQ(bit % layout.elementBits, 0);
        ASSERT_EQ(offset / layout.swizzle,
                  column / layout.slabColumns() * layout.parentRows + row);
      }
  }
}

TEST(SmemLayout, SpreadsEightRowsOverAllBanks) {
  for (const SmemLayout &layout : getSmemLayouts())
    for (int64_t column = 0; column < layout.columns; ++column) {
      std::set<int64_t> bankGroups;
      for (int64_t row = 8; row < 16; ++row)
        bankGroups.insert(layout.offset(row, column) / 16 % 8);
      ASSERT_EQ(bankGroups.size(), 8u);
    }
}

TEST(SmemLayout, PacksElementsNarrowerThanAByte) {
  SmemLayout swizzled{16, 512, 4, 128, 16}, plain{8, 48, 4, 0, 8};
  EXPECT_EQ(swizzled.bytes(), 4096);
  EXPECT_EQ(swizzled.slabs(), 2);
  EXPECT_EQ(plain.offset(3, 11), 3 * 24 + 5);
}

TEST(SmemLayout, IsRowMajorWithoutASwizzle) {
  EXPECT_EQ((SmemLayout{40, 12, 32, 0, 40}.offset(33, 5)), (33 * 12 + 5) * 4);
}

TEST(XorSwizzle, PermutesItsBlocksAndRepeats) {
  for (int64_t bits = 1; bits <= 4; ++bits)
    for (int64_t base = 0; base <= 2; ++base)
      for (int64_t shift = 1; shift <= 4; ++shift) {
        XorSwizzle swizzle{bits, base, shift};
        int64_t period = swizzle.period(), block = 16 << (bits + base);
        std::set<int64_t> taken;
        for (int64_t offset = 0; offset < period; offset += 16) {
          int64_t moved = swizzle.apply(offset);
          ASSERT_TRUE(taken.insert(moved).second);
          ASSERT_EQ(moved / block, offset / block);
          ASSERT_EQ(swizzle.apply(offset + 3 * period + 5),
                    moved + 3 * period + 5);
        }
      }
}

TEST(XorSwizzle, CoversTheHardwaresAndAGrayCode) {
  SmemLayout hardware{16, 64, 16, 128, 16};
  for (int64_t vector = 0; vector < 128; ++vector)
    EXPECT_EQ((XorSwizzle{3, 0, 3}.apply(16 * vector)),
              hardware.offset(vector / 8, vector % 8 * 8));
  for (int64_t vector = 0; vector < 16; ++vector)
    EXPECT_EQ((XorSwizzle{3, 0, 1}.apply(16 * vector)),
              16 * (vector ^ vector / 2));
}

TEST(Descriptors, LeadTheHardwareToEveryElement) {
  for (const SmemLayout &layout : getSmemLayouts())
    for (bool kMajor : {true, false}) {
      MatrixOperand operand{layout, kMajor};
      int64_t step = kMmaStepBytes * 8 / layout.elementBits;
      for (int64_t k = 0; k < operand.depth(); ++k)
        for (int64_t mn = 0; mn < operand.extent(); ++mn)
          ASSERT_EQ(decodeAddress(operand.wgmmaDescriptor(),
                                  operand.startOffset(0, k - k % step), kMajor,
                                  layout.elementBits, mn, k % step),
                    kMajor ? layout.offset(mn, k) : layout.offset(k, mn));
    }
}

TEST(Descriptors, HaveTheKnownBitsForAttention) {
  SmemLayout tile{128, 128, 16, 128, 128};
  EXPECT_EQ((MatrixOperand{tile, true}.tcgen05Descriptor()),
            0x4000404000010000u);
  EXPECT_EQ((MatrixOperand{tile, false}.tcgen05Descriptor()),
            0x4000404004000000u);

  using enum MmaFormat;
  EXPECT_EQ((MmaInstruction{128, 128, BF16, BF16, true, true}.descriptor()),
            0x08200490u);
  EXPECT_EQ((MmaInstruction{128, 128, BF16, BF16, true, false}.descriptor()),
            0x08210490u);
  EXPECT_EQ((MmaInstruction{256, 128, BF16, BF16, true, true}.descriptor()),
            0x10200490u);
  EXPECT_EQ((MmaInstruction{64, 8, E4M3, E5M2, false, true}.descriptor()),
            0x04028410u);
}

TEST(Tma, AgreesWithTheTableOfStrides) {
  std::ifstream table(ATTN_TMA_STRIDES);
  int cases = 0;
  for (std::string line; std::getline(table, line);) {
    if (line.starts_with('#'))
      continue;
    std::istringstream fields(line);
    auto take = [&] {
      std::string field;
      std::getline(fields, field, '|');
      std::istringstream numbers(field);
      return std::vector<int64_t>(std::istream_iterator<int64_t>(numbers), {});
    };
    std::vector<int64_t> bits = take(), sizes = take(), strides = take(),
                         offset = take();
    EXPECT_EQ(explainTmaObstacle(sizes, strides, offset[0], bits[0]).empty(),
              line.ends_with("yes"))
        << line;
    ++cases;
  }
  EXPECT_GT(cases, 0);
}

TEST(Tma, LeavesUnknownStepsToTheLaunch) {
  std::vector<int64_t> sizes{kUnknown, 64}, outer{kUnknown, 1},
      inner{64, kUnknown};
  EXPECT_EQ(explainTmaObstacle(sizes, outer, kUnknown, 4), "");
  EXPECT_NE(explainTmaObstacle(sizes, inner, 0, 4), "");
}
