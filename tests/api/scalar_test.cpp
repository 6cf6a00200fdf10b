#include <cmath>
#include <stdexcept>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

Scalar np(DType dtype, Scalar value) { return {numpy_type(dtype), value}; }
Scalar torch(DType dtype, Scalar value) { return {tensor_type(dtype), value}; }

TEST(Scalar, ComputesAsPythonNumPyAndPyTorchDo) {
  using enum DType;
  const std::pair<Scalar, const char*> rows[] = {
      {Scalar(true) + true, "int 2"},
      {Scalar(3) / 2, "float 1.5"},
      {Scalar(2) - 5, "int -3"},
      {Scalar(2) * 0.5, "float 1.0"},
      {np(boolean, true) + np(boolean, true), "np.bool_ True"},
      {0.0 + np(boolean, true), "np.float64 1.0"},
      {np(uint8, 200) + 100, "np.uint8 44"},
      {np(int64, INT64_MAX) + 1, "np.int64 -9223372036854775808"},
      {np(uint64, UINT64_MAX) * np(uint64, UINT64_MAX), "np.uint64 1"},
      {np(uint64, 1) + np(int64, 1), "np.float64 2.0"},
      {np(int32, 1) / 0, "np.float64 inf"},
      {np(float16, 2048) + 1, "np.float16 2048.0"},
      {np(float16, 1024) / 131072, "np.float16 0.0"},
      {np(float32, 0.1), "np.float32 0.1"},
      {np(int8, -2.9), "np.int8 -2"},
      {torch(int64, 1) / 4, "torch.float32 0.25"},
      {torch(int32, 1) + 0.5, "torch.float32 1.5"},
      {torch(float16, 1) + np(float64, 1), "torch.float16 2.0"},
      {torch(float16, 1) + torch(bfloat16, 1), "torch.float32 2.0"},
      {torch(float16, 1024) / 131072, "torch.float16 0.0078125"},
      {131072 * torch(float16, 0.25), "torch.float16 32768.0"},
  };
  for (const auto& [value, expected] : rows) {
    EXPECT_EQ(name_of(value.type()) + " " + to_string(value), expected);
  }
}

TEST(Scalar, ThrowsWhereTheyRaise) {
  EXPECT_THROW(np(DType::uint8, 1) + 300, std::overflow_error);
  EXPECT_THROW(np(DType::uint8, 1) + -1, std::overflow_error);
  EXPECT_THROW(Scalar(INT64_MAX) + 1, std::overflow_error);
  EXPECT_THROW(Scalar(kPyInt, NAN), std::overflow_error);
  EXPECT_THROW(Scalar(1.0) / 0, std::domain_error);
  EXPECT_THROW(np(DType::boolean, true) - true, std::invalid_argument);
  EXPECT_THROW(torch(DType::boolean, true) - 1, std::invalid_argument);
}

TEST(Scalar, ComparesValuesWhateverTheirTypes) {
  EXPECT_EQ(np(DType::float16, 1), Scalar(true));
  EXPECT_LT(Scalar(-1), Scalar(UINT64_MAX));
  EXPECT_LT(Scalar(INT64_MAX - 1), Scalar(INT64_MAX));
  EXPECT_NE(Scalar(NAN), Scalar(NAN));
}

TEST(Scalar, NegatesAsTheyDo) {
  EXPECT_EQ(-np(DType::uint8, 1), 255);
  EXPECT_EQ((-Scalar(true)).type(), kPyInt);
  EXPECT_EQ((-torch(DType::float16, 2)).type(), tensor_type(DType::float16));
  EXPECT_THROW(-np(DType::boolean, true), std::invalid_argument);
}

}  // namespace
}  // namespace ranksim::test
