#include "sim/model/numeric/kernels.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "sim/model/numeric/elements.hpp"
#include "sim/model/numeric/small_float.hpp"
#include "tests/support/depth.hpp"

namespace ranksim::model {
namespace {

// Every value is added to each of `others`, in stretches of the lengths that each width of vector
// takes, and compared with a plain sum in float.
template <class T>
void expect_plain_sums(const std::vector<unsigned>& others) {
  using Format = FormatOf<T>;
  using Bits = typename Format::Bits;
  const CombineKernel kernel = combine_kernel(Rules::nccl, dtype_of<T>(), Op::sum);
  for (const std::size_t length : {64 / sizeof(T), 32 / sizeof(T)}) {
    std::vector<Bits> total(length);
    for (const unsigned other : others) {
      const std::vector<Bits> next(length, static_cast<Bits>(other));
      for (std::size_t first = 0; first < std::size_t{1} << 8 * sizeof(T); first += length) {
        std::vector<Bits> expected(length);
        bool leaves_range = false;
        for (std::size_t i = 0; i < length; ++i) {
          total[i] = static_cast<Bits>(first + i);
          const float sum = Format::decode(total[i]) + Format::decode(next[i]);
          const float half = FormatOf<Float16>::decode(FormatOf<Float16>::encode(sum));
          expected[i] = Format::encode(sizeof(T) == 1 ? half : sum);
          leaves_range |= Format::out_of_range(sum) != 0;
        }
        const bool flagged = kernel(reinterpret_cast<std::byte*>(total.data()),
                                    reinterpret_cast<const std::byte*>(next.data()), length);
        ASSERT_TRUE(total == expected && flagged == leaves_range) << first << " + " << other;
      }
    }
  }
}

TEST(Kernels, VectorsSumEverySmallFloatAsPlainCodeDoes) {
  std::vector<unsigned> bytes(256);
  std::vector<unsigned> words{0x8000, 0x0001, 0x3c01, 0x7bff, 0x7f7f, 0xfc00, 0xff80, 0xffff};
  for (unsigned i = 0; i < bytes.size(); ++i) bytes[i] = i;
  for (unsigned i = 0; i <= 0xffff; i += test::quick_or_full(9001U, 61U)) words.push_back(i);
  expect_plain_sums<Float16>(words);
  expect_plain_sums<BFloat16>(words);
  expect_plain_sums<Float8E4M3>(bytes);
  expect_plain_sums<Float8E5M2>(bytes);
}

}  // namespace
}  // namespace ranksim::model
