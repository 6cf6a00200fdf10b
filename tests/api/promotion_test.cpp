#include <map>
#include <sstream>
#include <stdexcept>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

// Measured with PyTorch 2.13 and NumPy 2.5. The rows and columns are the types below, in order,
// and a cell is "the dtype of torch.tensor([a, b]) / the type of a + b".
const char* const kOperands[] = {"pyb", "pyi", "pyf", "b", "u8", "i32", "i64", "f16", "f32", "f64"};
// clang-format off
const char* const kMeasured[] = {
    "b/pyi   i64/pyi f32/pyf b/b     u8/u8   i32/i32 i64/i64 f16/f16 f32/f32 f64/f64",
    "i64/pyi i64/pyi f32/pyf ERR/i64 i64/u8  i64/i32 i64/i64 f16/f16 f32/f32 f64/f64",
    "f32/pyf f32/pyf f32/pyf f32/f64 f32/f64 f32/f64 f32/f64 f32/f16 f32/f32 f64/f64",
    "b/b     ERR/i64 f32/f64 b/b     ERR/u8  ERR/i32 ERR/i64 f16/f16 f32/f32 f64/f64",
    "u8/u8   i64/u8  f32/f64 ERR/u8  u8/u8   i32/i32 i64/i64 f16/f16 f32/f32 f64/f64",
    "i32/i32 i64/i32 f32/f64 ERR/i32 i32/i32 i32/i32 i64/i64 f16/f64 f32/f64 f64/f64",
    "i64/i64 i64/i64 f32/f64 ERR/i64 i64/i64 i64/i64 i64/i64 f16/f64 f32/f64 f64/f64",
    "f16/f16 f16/f16 f32/f16 f16/f16 f16/f16 f16/f64 f16/f64 f16/f16 f32/f32 f64/f64",
    "f32/f32 f32/f32 f32/f32 f32/f32 f32/f32 f32/f64 f32/f64 f32/f32 f32/f32 f64/f64",
    "f64/f64 f64/f64 f64/f64 f64/f64 f64/f64 f64/f64 f64/f64 f64/f64 f64/f64 f64/f64"};
// clang-format on

TEST(Promotion, MatchesPyTorchAndNumPyForEveryPairOfTypes) {
  const std::map<std::string, ScalarType> types{{"pyb", kPyBool},
                                                {"pyi", kPyInt},
                                                {"pyf", kPyFloat},
                                                {"b", numpy_type(DType::boolean)},
                                                {"u8", numpy_type(DType::uint8)},
                                                {"i32", numpy_type(DType::int32)},
                                                {"i64", numpy_type(DType::int64)},
                                                {"f16", numpy_type(DType::float16)},
                                                {"f32", numpy_type(DType::float32)},
                                                {"f64", numpy_type(DType::float64)}};
  for (std::size_t row = 0; row < std::size(kOperands); ++row) {
    std::istringstream cells(kMeasured[row]);
    for (const char* column : kOperands) {
      SCOPED_TRACE(std::string(kOperands[row]) + " with " + column);
      std::string inferred;
      std::string sum;
      std::getline(cells >> std::ws, inferred, '/') >> sum;
      const Scalar a(types.at(kOperands[row]), 1);
      const Scalar b(types.at(column), 1);
      EXPECT_EQ(name_of((a + b).type()), name_of(types.at(sum)));
      if (inferred == "ERR") {
        EXPECT_THROW(Tensor::of({a, b}), std::invalid_argument);
      } else {
        EXPECT_EQ(name_of(Tensor::of({a, b}).dtype()), name_of(types.at(inferred).dtype));
      }
    }
  }
}

TEST(Promotion, OneValueOrNoneDecidesATensorsDType) {
  EXPECT_EQ(Tensor::scalar(0).dtype(), DType::int64);
  EXPECT_EQ(Tensor::scalar(0.0).dtype(), DType::float32);
  EXPECT_EQ(Tensor::scalar({numpy_type(DType::float64), 0}).dtype(), DType::float64);
  EXPECT_EQ(Tensor::of(std::vector<Scalar>{}).dtype(), DType::float32);
}

TEST(Promotion, AFloatBeatsAnIntegerWithoutWidening) {
  EXPECT_EQ(Tensor::of({16777217, 0.5}).at(0), 16777216);
  EXPECT_EQ(to_string(Tensor::of({70000, {numpy_type(DType::float16), 1}}).at(0)), "inf");
}

TEST(Promotion, PyTorchRefusesUint64AmongIntegers) {
  const Scalar one(numpy_type(DType::uint64), 1);
  EXPECT_THROW(Tensor::scalar(one), std::invalid_argument);
  EXPECT_THROW(Tensor::of({1, one}), std::invalid_argument);
  EXPECT_THROW(Tensor::scalar(std::uint64_t{1} << 63), std::invalid_argument);
}

}  // namespace
}  // namespace ranksim::test
