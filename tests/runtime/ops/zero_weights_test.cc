// A term of weight 0 adds nothing to a result or to its derivatives, whatever the term is.

#include "tests/kernels/each_isa.h"
#include "tests/support/derivatives.h"

namespace topcell::testing {
namespace {

/// `loss` is the same at both inputs, which differ only in terms of weight 0.
void expect_unaffected(const OfTensor& loss, const Tensor& with_infinities, const Tensor& finite) {
  const OfTensor squared_slope = [&](const Tensor& x) { return square(slope_of(loss, true)(x)); };
  kernels::for_each_isa([&] {
    for (const OfTensor& function : {loss, slope_of(loss), slope_of(loss, true), slope_of(squared_slope)}) {
      for (const DType dtype : {float32, float64}) {
        const Tensor result = function(to(with_infinities, dtype));
        EXPECT_TRUE(all(isfinite(result)).item<bool>()) << result;
        EXPECT_TRUE(close_to(result, function(to(finite, dtype)), 1e-6));
      }
    }
  });
}

/// Logits whose last class is masked, against ones where it is merely out of the question.
void expect_mask_adds_nothing(const OfTensor& loss) {
  const auto logits = [](double masked) { return tensor({{0.5, -1.0, masked}, {2.0, 1.0, masked}}); };
  expect_unaffected(loss, logits(-HUGE_VAL), logits(-1000));
}

Tensor without_last_class(const Tensor& like) { return tensor({2.0, 1.0, 0.0}, {like.dtype()}); }

TEST(ZeroWeights, AMaskedClassWithNoShareAddsNothing) {
  using T = const Tensor&;
  const Tensor shares = tensor({{0.25, 0.75, 0.0}, {1.0, 0.0, 0.0}});
  expect_mask_adds_nothing([&](T x) { return cross_entropy(x, shares); });
  expect_mask_adds_nothing([&](T x) { return cross_entropy(x, shares, {.label_smoothing = 0}); });
  expect_mask_adds_nothing([&](T x) { return kl_div(log_softmax(x, 1), shares); });
  expect_mask_adds_nothing([&](T x) { return kl_div(log_softmax(x, 1), log(shares), {.log_target = true}); });
}

TEST(ZeroWeights, ATeacherWithTheSameMaskGetsAFiniteGradient) {
  using T = const Tensor&;
  expect_mask_adds_nothing([](T x) { return cross_entropy(x, softmax(x * 2, 1)); });
  expect_mask_adds_nothing([](T x) { return kl_div(log_softmax(x, 1), softmax(x * 2, 1)); });
  expect_mask_adds_nothing([](T x) { return kl_div(log_softmax(x, 1), log_softmax(x * 2, 1), {.log_target = true}); });
}

TEST(ZeroWeights, AClassOfWeightZeroAddsNothing) {
  using T = const Tensor&;
  const Tensor classes = tensor({2, 1});
  for (const Reduction reduction : {Reduction::none, Reduction::mean, Reduction::sum}) {
    expect_mask_adds_nothing([&](T x) { return nll_loss(x, classes, {without_last_class(x), -100, reduction}); });
    for (const std::optional<double> smoothing : {std::optional<double>(), {0.0}, {0.1}, {1.0}}) {
      for (const Tensor& target : {classes, full({2, 3}, 1.0 / 3)}) {
        expect_mask_adds_nothing(
            [&](T x) { return cross_entropy(x, target, {without_last_class(x), -100, reduction, smoothing}); });
      }
    }
  }
}

TEST(ZeroWeights, ARowThatIsLeftOutNeedsNoSoftmax) {
  using T = const Tensor&;
  const Tensor classes = tensor({-100, 1});
  const OfTensor losses[] = {[&](T x) { return cross_entropy(x, classes); },
                             [&](T x) { return cross_entropy(x, classes, {.label_smoothing = 0.1}); },
                             [&](T x) { return nll_loss(log_softmax(x, 1), classes); },
                             [](T x) { return cross_entropy(x, tensor({{0.0, 0.0}, {0.5, 0.5}})); }};
  const auto logits = [](double first) { return tensor({{first, first}, {2.0, 1.0}}); };
  for (const OfTensor& loss : losses) {
    for (const double first : {-HUGE_VAL, HUGE_VAL}) expect_unaffected(loss, logits(first), logits(0));
  }
  const OfTensor second_total = [](T x) { return logsumexp(x, 1)(1); };
  EXPECT_TRUE(same_bits(slope_of(second_total)(logits(-HUGE_VAL)), slope_of(second_total)(logits(0))));
}

TEST(ZeroWeights, ACertainLogitThatIsRightOrUnweightedCostsNothing) {
  const auto logits = [](double large) { return tensor({large, -large, large, -large, 0.5}); };
  const OfTensor loss = [](const Tensor& x) {
    return binary_cross_entropy_with_logits(
        x, tensor({1.0, 0.0, 0.0, 1.0, 0.25}),
        {.weight = tensor({1.0, 1.0, 0.0, 1.0, 1.0}), .pos_weight = tensor({2.0, HUGE_VAL, 1.0, 0.0, 3.0})});
  };
  expect_unaffected(loss, logits(HUGE_VAL), logits(1000));
}

TEST(ZeroWeights, AKeyThatNoQuerySeesMayHoldAnything) {
  // The first five rows are the queries, and the rest are the keys and the values. Only the last key is masked.
  const Tensor plain = Draw().reals({11, 4});
  const Tensor seen = arange(6) < 5;
  const AttentionOptions maskings[] = {{.attn_mask = seen},
                                       {.attn_mask = where(seen, 0.5, -HUGE_VAL)},
                                       {.is_causal = true},
                                       {.dropout_p = 0, .is_causal = true}};
  for (const AttentionOptions& options : maskings) {
    const OfTensor attended = [&](const Tensor& x) {
      const Tensor keys = slice(x, 0, 5);
      return scaled_dot_product_attention(slice(x, 0, 0, 5), keys, keys, options);
    };
    for (const double junk : {HUGE_VAL, -HUGE_VAL, double{NAN}}) {
      expect_unaffected(attended, index_update(plain, {10}, junk), plain);
    }
  }
}

TEST(ZeroWeights, ALaterValueDoesNotReachAnEarlierQuery) {
  const Tensor x = to(Draw().reals({70, 5}), float32);
  const Tensor values = index_update(x, {60}, HUGE_VAL);
  const Tensor earlier = slice(x, 0, 0, 60);
  const OfTensor first_rows = [&](const Tensor& query) {
    return slice(scaled_dot_product_attention(query, x, values, {.is_causal = true}), 0, 0, 60);
  };
  const OfTensor without_later = [&](const Tensor& query) {
    return scaled_dot_product_attention(query, earlier, earlier, {.is_causal = true});
  };
  kernels::for_each_isa([&] {
    EXPECT_TRUE(close_to(first_rows(x), without_later(earlier), 1e-5));
    EXPECT_TRUE(
        close_to(slice(slope_of(first_rows)(clone(x)), 0, 0, 60), slope_of(without_later)(clone(earlier)), 1e-5));
  });
}

TEST(ZeroWeights, ADroppedElementIsZero) {
  for (const DType dtype : {float32, float64}) {
    const Tensor infinite = full(200, HUGE_VAL, {dtype});
    const Tensor thinned = dropout(infinite, 0.5);
    EXPECT_TRUE(all((thinned == 0) | (thinned == infinite)).item<bool>());
    EXPECT_TRUE(all(dropout(infinite, 1) == 0).item<bool>());
  }
}

TEST(ZeroWeights, AMomentumAtEitherEndDropsTheOtherTerm) {
  const Tensor running_mean = buffer(zeros(1)), running_var = buffer(ones(1));
  batch_norm(tensor({{1e30}, {-1e30}}), running_mean, running_var, {}, {}, {.training = true, .momentum = 0});
  EXPECT_TRUE(has_digits_of(running_var, {1}));
  running_var.copy_from(HUGE_VAL);
  batch_norm(tensor({{1.0}, {3.0}}), running_mean, running_var, {}, {}, {.training = true, .momentum = 1});
  EXPECT_TRUE(has_digits_of(running_var, {2}));
}

TEST(ZeroWeights, InterpolationAtAnElementIgnoresItsNeighbour) {
  const Tensor image = reshape(tensor({1.0, -HUGE_VAL}), {1, 1, 1, 2});
  const Tensor wider = interpolate(image, {.size = {1, 3}, .mode = Interpolation::bilinear, .align_corners = true});
  EXPECT_TRUE(has_digits_of(wider, {1, -HUGE_VAL, -HUGE_VAL}));
}

}  // namespace
}  // namespace topcell::testing
