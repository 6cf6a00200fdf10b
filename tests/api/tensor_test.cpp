#include <stdexcept>

#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

TEST(Tensor, ElementsKeepTheDTypeAndItemGivesAPythonNumber) {
  Tensor counts = Tensor::zeros({2, 2}, DType::int32);
  counts.set(3, 7.9);
  counts.scale(2);
  EXPECT_EQ(counts.at(3), 14);
  EXPECT_EQ(counts.at(3).type(), tensor_type(DType::int32));
  EXPECT_EQ(Tensor::scalar(3, DType::uint8).item().type(), kPyInt);
  EXPECT_EQ(Tensor::of({3}, DType::bfloat16).item().type(), kPyFloat);
  EXPECT_EQ(Tensor::scalar(true).item().type(), kPyBool);
}

TEST(Tensor, CopiesCastsAndReshapesAreIndependent) {
  Tensor source = Tensor::of({0.0, 256.5});
  const Tensor column = source.reshaped({2, 1});
  const Tensor flags = source.to(DType::boolean);
  source.set(1, 0);
  EXPECT_EQ(column.shape(), (Shape{2, 1}));
  EXPECT_EQ(column.at(1), 256.5);
  EXPECT_EQ(to_string(Result(flags)), "[0] = False, [1] = True");
}

TEST(Tensor, PlusPromotesAndBroadcastsAsPyTorchDoes) {
  const Tensor halves = Tensor::of({1, 2}, DType::float16);
  EXPECT_EQ(to_string(Result(Tensor::scalar(1).plus(halves))), "[0] = 2.0, [1] = 3.0");
  EXPECT_EQ(halves.plus(Tensor::scalar(1, DType::float64)).dtype(), DType::float16);
  EXPECT_EQ(halves.plus(Tensor::of({1}, DType::float64)).dtype(), DType::float64);
  EXPECT_EQ(Tensor::of({1}).plus(Tensor::scalar(1, DType::float64)).dtype(), DType::float64);
  EXPECT_EQ(Tensor::scalar(1).plus(Tensor::zeros({1})).shape(), Shape{1});
  EXPECT_EQ(Tensor::zeros({1}).plus(Tensor::zeros({0})).shape(), Shape{0});
  EXPECT_EQ(Tensor::zeros({1, 1}).plus(halves).shape(), (Shape{1, 2}));
}

TEST(Tensor, RefusesWhatPyTorchRefuses) {
  Tensor pair = Tensor::of({1, 2});
  EXPECT_THROW((void)pair.at(2), Error);
  EXPECT_THROW(pair.set(2, 0), Error);
  EXPECT_THROW((void)pair.item(), Error);
  EXPECT_THROW(pair.scale(0.5), Error);
  EXPECT_THROW((void)pair.reshaped({3}), Error);
  EXPECT_THROW((void)pair.plus(Tensor::zeros({3})), Error);
  EXPECT_THROW(Tensor::zeros({SIZE_MAX / 2, 4}), std::length_error);
}

}  // namespace
}  // namespace ranksim::test
