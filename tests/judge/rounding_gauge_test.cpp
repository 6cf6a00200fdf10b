// Seeded reductions over dtypes, magnitudes and offsets: the right ones are never blamed, and an
// error of ten times their true rounding never passes.

#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <numeric>

#include "tests/support/depth.hpp"
#include "tests/support/findings.hpp"

namespace ranksim::test {
namespace {

using Exact = long double;

Numbers values_of(const Shard& shard) {
  Numbers values;
  for (const Batch& batch : shard) {
    for (const double x : batch.column<double>("x")) values.push_back(x);
  }
  return values;
}

// Each step rounds to T, as if the type had arithmetic of its own.
template <class T>
struct In {
  static double round(double value) { return static_cast<T>(value); }

  template <class Term>
  static double sum(const Numbers& values, Term term) {
    double total = 0;
    for (const double x : values) total = round(total + round(term(round(x))));
    return total;
  }
  static double sum(const Numbers& values) {
    return sum(values, [](double x) { return x; });
  }

  static double reduced(Comm& comm, double value, Op op = Op::sum) {
    T wire(static_cast<T>(value));
    comm.all_reduce(wire, op);
    return wire;
  }
};

double count_of(Comm& comm, const Numbers& values) {
  return std::max(In<double>::reduced(comm, static_cast<double>(values.size())), 1.0);
}

template <class T>
double plain_sum(Comm& comm, const Numbers& values) {
  return In<T>::reduced(comm, In<T>::sum(values));
}

template <class T>
double mean_on_narrow_wire(Comm& comm, const Numbers& values) {
  return In<T>::reduced(comm, In<double>::sum(values) / count_of(comm, values));
}

template <class T>
double mean_by_average(Comm& comm, const Numbers& values) {
  const double each = count_of(comm, values) / comm.size();
  return In<T>::reduced(comm, In<T>::round(In<double>::sum(values) / each), Op::avg);
}

template <class T>
double variance_in_two_passes(Comm& comm, const Numbers& values) {
  const double count = count_of(comm, values);
  const double mean = In<T>::round(plain_sum<T>(comm, values) / count);
  const auto square = [&](double x) { return std::pow(In<T>::round(x - mean), 2); };
  return In<T>::round(In<T>::reduced(comm, In<T>::sum(values, square)) / count);
}

template <class T>
double variance_of(double count, double sum, double squares) {
  const double mean = In<T>::round(sum / count);
  return In<T>::round(In<T>::round(squares / count) - In<T>::round(mean * mean));
}

template <class T>
double variance_from_squares(Comm& comm, const Numbers& values) {
  const double squares = In<T>::sum(values, [](double x) { return x * x; });
  return variance_of<T>(count_of(comm, values), plain_sum<T>(comm, values),
                        In<T>::reduced(comm, squares));
}

// The cancellation comes before any call, and the ranks' variances are merged in double.
template <class T>
double variance_merged(Comm& comm, const Numbers& values) {
  const double own_count = std::max<double>(static_cast<double>(values.size()), 1);
  const double share = static_cast<double>(values.size()) / count_of(comm, values);
  const double own_mean = In<double>::sum(values) / own_count;
  const double mean = In<double>::reduced(comm, share * own_mean);
  const double within = variance_of<T>(own_count, In<T>::sum(values),
                                       In<T>::sum(values, [](double x) { return x * x; }));
  return In<double>::reduced(comm, share * (within + std::pow(own_mean - mean, 2)));
}

Exact exact_sum(const Numbers& values) {
  return std::accumulate(values.begin(), values.end(), 0.0L);
}
Exact exact_mean(const Numbers& values) { return exact_sum(values) / values.size(); }
Exact exact_variance(const Numbers& values) {
  Exact squares = 0;
  for (const double x : values) squares += std::pow(x - exact_mean(values), 2);
  return squares / values.size();
}

struct Reduction {
  std::string name;
  double (*compute)(Comm&, const Numbers&);
  Exact (*exact)(const Numbers&);
  double (*round)(double);
  std::vector<double> magnitudes;
  std::vector<double> offsets;  // in units of the values' spread
};

template <class T>
void add_reductions(std::vector<Reduction>& all, const std::vector<double>& magnitudes,
                    const std::vector<double>& offsets) {
  const auto add = [&](const char* name, auto compute, auto exact) {
    all.push_back({fmt::format("{} in {}", name, name_of(dtype_of<T>())), compute, exact,
                   In<T>::round, magnitudes, offsets});
  };
  add("a sum", plain_sum<T>, exact_sum);
  add("a mean on a narrow wire", mean_on_narrow_wire<T>, exact_mean);
  add("a mean by avg", mean_by_average<T>, exact_mean);
  add("a variance in two passes", variance_in_two_passes<T>, exact_variance);
  add("a variance from squares", variance_from_squares<T>, exact_variance);
  add("a merged variance", variance_merged<T>, exact_variance);
}

// One way of spreading some values over ranks.
struct Sample {
  std::string shards;
  Column rows;
};

Sample draw_sample(Rng& rng, const Reduction& reduction, double magnitude, double offset) {
  Sample sample;
  sample.rows.name = "x";
  const std::uint64_t most = rng.below(4) == 0 ? 12 : 3;
  const bool repeats = rng.below(8) == 0;
  for (std::uint64_t rank = 0, ranks = 2 + rng.below(4); rank < ranks; ++rank) {
    const std::uint64_t rows = rng.below(most + 1) + (rank == 0 ? 1 : 0);
    sample.shards += fmt::format("{}{}", rank == 0 ? "" : ",", rows);
    for (std::uint64_t row = 0; row < rows; ++row) {
      const Scalar value = reduction.round(magnitude * (offset + 2 * rng.uniform() - 1));
      sample.rows.numbers.push_back(repeats && rank + row != 0 ? sample.rows.numbers[0] : value);
    }
  }
  return sample;
}

Outcome run_sample(const Reduction& reduction, const Sample& sample, double error, int ranks = 0) {
  const auto body = [&](Comm& comm, const Shard& shard) {
    return reduction.compute(comm, values_of(shard)) + (comm.size() > 1 ? error : 0);
  };
  const Scenario scenario = Scenario("reduction", body)
                                .column("x", floats(-1e30, 1e30))
                                .example(sample.shards, {sample.rows});
  return run(scenario, {.shards = ranks == 1 ? std::to_string(sample.rows.size()) : sample.shards});
}

template <class Test>
void for_each_setting(Test test) {
  std::vector<Reduction> all;
  add_reductions<double>(all, {1e-9, 1e6}, {0, 3, 1e6});
  add_reductions<float>(all, {1e-9, 1e6}, {0, 3, 1e3});
  add_reductions<BFloat16>(all, {1e-9, 1}, {0, 6});
  add_reductions<Float16>(all, {1}, {0, 6});
  for (const Reduction& reduction : all) {
    for (const double magnitude : reduction.magnitudes) {
      for (const double offset : reduction.offsets) {
        SCOPED_TRACE(fmt::format("{}, of {} * ({} + [-1, 1])", reduction.name, magnitude, offset));
        test(reduction, magnitude, offset);
      }
    }
  }
}

int samples_per_setting() { return test::quick_or_full(12, 300); }

TEST(RoundingGauge, NoRightReductionIsBlamed) {
  Rng rng(1);
  for_each_setting([&](const Reduction& reduction, double magnitude, double offset) {
    for (int i = 0; i < samples_per_setting(); ++i) {
      const Sample sample = draw_sample(rng, reduction, magnitude, offset);
      EXPECT_THAT(run_sample(reduction, sample, 0), IsClean())
          << to_string(Result(sample.rows.numbers));
    }
  });
}

// A search has runs of equal values, exact sums and cancellation, and whole numbers that no nudge
// in the last places moves.
TEST(RoundingGauge, NoRightReductionIsBlamedInASearch) {
  std::vector<Reduction> all;
  add_reductions<double>(all, {}, {});
  add_reductions<float>(all, {}, {});
  const auto cases = 3 * static_cast<std::uint64_t>(samples_per_setting());
  for (const Reduction& reduction : all) {
    const auto body = [&](Comm& comm, const Shard& shard) {
      return reduction.compute(comm, values_of(shard));
    };
    for (const Values& values :
         {bools(), integers(-1, 1), integers(-1000, 1000), integers(10000, 10010), floats(-1, 1),
          floats(100, 101), floats(1e4, 1e4 + 1), floats(0, 1e-9)}) {
      const Scenario scenario = Scenario(reduction.name, body).column("x", values);
      EXPECT_THAT(check(scenario, {.cases = cases, .out = ""}), IsClean());
    }
  }
}

// The true rounding is the largest error of the right code on the samples, in long double.
TEST(RoundingGauge, TenTimesTheTrueRoundingNeverPasses) {
  constexpr int kSamples = 100;  // as in a Python check
  Rng rng(2);
  for_each_setting([&](const Reduction& reduction, double magnitude, double offset) {
    for (int trial = 0; trial < samples_per_setting() / 12; ++trial) {
      std::vector<Sample> samples;
      Exact rounding = 0;
      while (samples.size() < kSamples || rounding == 0) {
        const Sample& sample = samples.emplace_back(draw_sample(rng, reduction, magnitude, offset));
        Numbers values;
        for (const Scalar x : sample.rows.numbers) values.push_back(x.as<double>());
        for (const int ranks : {0, 1}) {
          const Outcome right = run_sample(reduction, sample, 0, ranks);
          const auto result = right.results.at(0).entries().at(0).value.as<double>();
          rounding = std::max(rounding, std::abs(result - reduction.exact(values)));
        }
      }
      EXPECT_TRUE(std::any_of(samples.begin(), samples.end(), [&](const Sample& sample) {
        return run_sample(reduction, sample, static_cast<double>(10 * rounding)).verdict ==
               Verdict::finding;
      }));
    }
  });
}

TEST(RoundingGauge, RoundingThatOnlySeveralRanksMagnifyIsAFault) {
  const auto variance = [](bool centres) {
    const auto body = [=](Comm& comm, const Shard& shard) {
      const Numbers values = values_of(shard);
      const double own_count = std::max<double>(static_cast<double>(values.size()), 1);
      const double share = static_cast<double>(values.size()) / count_of(comm, values);
      const double own_mean = In<double>::sum(values) / own_count;
      const double mean = In<float>::round(centres ? own_mean - 1e6 : own_mean);
      const auto square = [&](double x) { return std::pow(x - own_mean, 2); };
      const double first = In<float>::reduced(comm, share * mean);
      return In<double>::reduced(comm, share * In<double>::sum(values, square) / own_count) +
             (In<float>::reduced(comm, share * mean * mean) - In<float>::round(first * first));
    };
    return check(Scenario("variance", body).column("x", floats(1e6 - 1, 1e6 + 1)),
                 {.cases = 600, .out = ""});
  };
  EXPECT_THAT(variance(true), IsClean());
  EXPECT_THAT(to_text(variance(false)), HasSubstr("Rounding alone moves this value"));
}

TEST(RoundingGauge, ACountThatGoesThroughANarrowFloatIsAFault) {
  const auto counted = [](auto wire) {
    const auto body = [](Comm& comm, const Shard& shard) {
      const auto rows = static_cast<double>(shard.rows());
      return static_cast<int>(comm.size() == 1 ? rows : In<decltype(wire)>::reduced(comm, rows));
    };
    return check(Scenario("count", body).column("x", floats(0, 1)), {.cases = 100, .out = ""});
  };
  EXPECT_THAT(counted(float{}), IsClean());
  EXPECT_THAT(first_message(counted(BFloat16{})), HasSubstr("gets 257"));
  EXPECT_THAT(first_message(counted(Float16{})), HasSubstr("gets 2049"));
}

TEST(RoundingGauge, ASumThatStopsGrowingInANarrowFloatIsAFault) {
  const auto body = [](Comm& comm, const Shard& shard) {
    return In<double>::reduced(comm, In<BFloat16>::sum(values_of(shard)));
  };
  const Scenario stuck = Scenario("stuck", body).column("x", floats(0.5, 1));
  EXPECT_THAT(run(stuck, {.shards = "9,9"}), IsClean());
  EXPECT_THAT(run(stuck, {.shards = "900,900"}), HasFinding(FindingKind::wrong_result));
}

TEST(RoundingGauge, NoiseFromOutsideIsNoRounding) {
  Rng outside(3);
  const auto body = [&](Comm& comm, const Shard& shard) {
    return plain_sum<double>(comm, values_of(shard)) + outside.uniform() / 100;
  };
  const Scenario noisy = Scenario("noisy", body).column("x", floats(1, 2));
  EXPECT_THAT(run(noisy.result_on(ResultOn::root)), ::testing::Not(IsClean()));
}

TEST(RoundingGauge, TheCallersOwnRoundingIsLeftAsItWas) {
  const auto third = [] {
    volatile double one = 1;
    return one / 3;
  };
  const double before = third();
  const auto body = [](Comm& comm, const Shard&) { return 1.0 + comm.size(); };
  EXPECT_THAT(run(Scenario("off", body)), HasFinding(FindingKind::wrong_result));
  EXPECT_EQ(third(), before);
  EXPECT_THAT(returned(run(4, [&](Comm&) { return -third() + third() * 2; })),
              Each(ElementsAre(before)));
}

}  // namespace
}  // namespace ranksim::test
