// Special functions and their kin, at the points where a plain formula overflows or cancels.

#include <gmock/gmock.h>

#include "tests/support/derivatives.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

struct TailPoint {
  const char* name;
  Tensor (*function)(Input);
  double x;                    // exact in `float32`
  std::vector<double> values;  // of the function and its first two derivatives, by mpmath
};

const TailPoint tail_points[] = {
    {"lgamma", lgamma, -7.25, {-7.54188344347575, 5.18997721495629, 19.6103545392933}},
    {"lgamma", lgamma, 0x1p-20, {13.8629430607239, -1048576.5772141, 1099511627777.65}},
    {"lgamma", lgamma, 1000000, {12815504.5691476, 13.8155100579642, 1.00000050000017e-06}},
    {"erfc", erfc, -2, {1.99532226501895, -0.0206669853540921, -0.0826679414163682}},
    {"erfc", erfc, 9, {4.13703174651381e-37, -7.49207342824597e-36, 1.34857321708428e-34}},
    {"erfcx", erfcx, -3, {16205.9888539996, -97237.0615031646, 615834.346726987}},
    {"erfcx", erfcx, 1.5, {0.321585416454317, -0.16362291773256, 0.152302079710955}},
    {"erfcx", erfcx, 2.5, {0.210806364061144, -0.0743473467897947, 0.0498759941733138}},
    {"erfcx", erfcx, 30, {0.0187958888614168, -0.000625835410507484, 4.16530923844589e-05}},
    {"erfcx", erfcx, 10000, {5.64189580726808e-05, -5.64189575084913e-09, 1.12837913324414e-12}},
    {"ndtr", ndtr, -12, {1.77648211207768e-33, 2.14638373566306e-32, 2.57566048279567e-31}},
    {"ndtr", ndtr, -0.5, {0.308537538725987, 0.352065326764299, 0.17603266338215}},
    {"ndtr", ndtr, 4, {0.999968328758167, 0.000133830225764885, -0.000535320903059541}},
    {"log_ndtr", log_ndtr, -200, {-20006.2172808982, 200.004999750031, -0.999975003749219}},
    {"log_ndtr", log_ndtr, -2, {-3.78318433368203, 2.37321553282284, -0.885720899585919}},
    {"log_ndtr", log_ndtr, 0, {-0.693147180559945, 0.797884560802865, -0.636619772367581}},
    {"log_ndtr", log_ndtr, 9, {-1.12858840595384e-19, 1.02797735716689e-18, -9.25179621450202e-18}},
    {"ndtri", ndtri, 0x1p-30, {-6.00935356553074, 174093604.770679, -1.82134992651607e+17}},
    {"ndtri", ndtri, 0.375, {-0.318639363964375, 2.6371638892825, -2.21601995646945}},
    {"ndtri", ndtri, 0.875, {1.15034938037601, 4.85782293442423, 27.1464550446706}},
    {"erfinv", erfinv, -1 + 0x1p-20, {-3.46550502580333, 145647.244888129, -147028347554.354}},
    {"erfinv", erfinv, 0x1p-30, {8.25363141906222e-10, 0.886226925452758, 1.29647739157819e-09}},
    {"erfinv", erfinv, 0.5, {0.47693627620447, 1.11258481897195, 1.1807463499934}},
    {"i0", i0, -0.25, {1.01568614122361, -0.125979108945468, 0.511769705441736}},
    {"i0", i0, 80, {2.47517840433417e+33, 2.45965957956754e+33, 2.44443265958958e+33}},
    {"i1", i1, 0x1p-20, {4.76837158203179e-07, 0.500000000000171, 3.57627868652389e-07}},
    {"i1", i1, -30, {-768532038938.957, 756054563192.679, -744184144653.578}},
    {"i0e", i0e, -0x1p-20, {0.999999046326366, 0.999998569489662, 1.4999976158162}},
    {"i0e", i0e, 19, {0.0921446572117188, -0.0024586003901038, 0.000196882000122594}},
    {"i0e", i0e, 25, {0.0801967735474367, -0.00162066022814394, 9.82759235161619e-05}},
    {"i0e", i0e, 1000000, {0.000398942330269246, -1.99471215002464e-10, 2.99206897305514e-16}},
    {"i1e", i1e, 0x1p-20, {4.76836703456045e-07, 0.499999046326536, -0.999998211862248}},
    {"i1e", i1e, -19, {-0.089686056821615, -0.0022617183899812, -0.000170593640407206}},
    {"i1e", i1e, 25, {0.0785761133192928, -0.00152238430462777, 8.83412299798175e-05}},
    {"i1e", i1e, 1000000, {0.000398942130798031, -1.99470915795567e-10, 2.99206149288084e-16}},
    {"sinc", sinc, 0x1p-20, {0.999999999998504, -3.13746274346685e-06, -3.28986813368759}},
    {"sinc", sinc, -0.75, {0.300105438719035, 1.34294962654078, 0.619277045336495}},
    {"sinc", sinc, 1.25, {-0.180063263231421, -0.421634814364101, 2.45176887824591}},
    {"sinc", sinc, 1000.25, {0.000225022823333443, 0.000706705082092691, -0.00222229930441726}},
    {"asinh", asinh, -0x1p-20, {-9.53674316406105e-07, 0.999999999999545, 9.53674316404949e-07}},
    {"asinh", asinh, 10000000000, {23.7189981105004, 1e-10, -1e-20}},
    {"acosh", acosh, 1 + 0x1p-20, {0.00138106782224758, 724.077171301595, -379625153.006577}},
    {"acosh", acosh, 10000000000, {23.7189981105004, 1e-10, -1e-20}},
    {"atanh", atanh, 0x1p-20, {9.53674316406539e-07, 1.00000000000091, 1.90734863281597e-06}},
    {"atanh", atanh, 1 - 0x1p-20, {7.27804515746079, 524288.250000119, 549755813887.875}},
    {"logit", [](Input x) { return logit(x); }, 0x1p-30, {-20.794415415867, 1073741825, -1.15292150460685e+18}},
    {"logit", [](Input x) { return logit(x); }, 0.5 + 0x1p-8, {0.0156253179030808, 4.00024415552707, 0.12501526018616}},
    {"softsign", softsign, -1000000, {-0.999999000001, 9.99998000003e-13, 1.999994000012e-18}},
    {"logsigmoid", logsigmoid, -3, {-3.04858735157374, 0.952574126822433, -0.0451766597309121}},
    {"logsigmoid", logsigmoid, 60, {-8.75651076269652e-27, 8.75651076269652e-27, -8.75651076269652e-27}},
};

Tensor doubles_of(const std::vector<double>& elements) { return tensor(elements); }

TEST(Special, FunctionsAndTheirDerivativesKeepTheirDigits) {
  for (const TailPoint& point : tail_points) {
    const OfTensor function = point.function;
    for (const DType dtype : {float32, float64}) {
      const Tensor x = scalar(point.x, {dtype});
      const Tensor found = stack({function(x), slope_of(function)(x), curvature_of(function)(x)});
      EXPECT_TRUE(has_digits_of(found, point.values, dtype == float32 ? 2e-5 : 1e-12)) << point.name << " at " << x;
    }
  }
}

TEST(Special, PolygammaHoldsForHighOrders) {
  EXPECT_TRUE(has_digits_of(polygamma(5, doubles_of({-7.25, 200.5})), {492231.266269528, 7.49976563456974e-11}, 1e-13));
  EXPECT_TRUE(
      has_digits_of(polygamma(100, doubles_of({3.25, 2000})), {-1.86116208160355e+106, -7.54774283579497e-175}, 1e-13));
  EXPECT_THAT(error_of([] { polygamma(-1, ones(2)); }),
              HasSubstr("polygamma(-1, float32[2]): n must be from 0 to 170"));
}

TEST(Special, PolesAndEndsGiveTheirLimits) {
  const Tensor ends = doubles_of({-INFINITY, INFINITY});
  EXPECT_THAT(doubles(digamma(doubles_of({0, -0.0, -2, INFINITY}))),
              ElementsAre(-INFINITY, INFINITY, IsNan(), INFINITY));
  EXPECT_THAT(doubles(polygamma(1, doubles_of({0, -2, INFINITY}))), ElementsAre(INFINITY, INFINITY, 0));
  EXPECT_THAT(doubles(erfcx(ends)), ElementsAre(INFINITY, 0));
  EXPECT_THAT(doubles(ndtr(ends)), ElementsAre(0, 1));
  EXPECT_THAT(doubles(log_ndtr(ends)), ElementsAre(-INFINITY, 0));
  EXPECT_THAT(doubles(ndtri(doubles_of({0, 0.5, 1, 2}))), ElementsAre(-INFINITY, 0, INFINITY, IsNan()));
  EXPECT_THAT(doubles(erfinv(doubles_of({-1, 1, 2}))), ElementsAre(-INFINITY, INFINITY, IsNan()));
  EXPECT_THAT(doubles(i1(ends)), ElementsAre(-INFINITY, INFINITY));
  EXPECT_THAT(doubles(i0e(ends)), ElementsAre(0, 0));
  EXPECT_THAT(doubles(sinc(doubles_of({0, 1, -3, 1e300}))), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(doubles(logaddexp(ends, ends)), ElementsAre(-INFINITY, INFINITY));
  for (const TailPoint& point : tail_points) EXPECT_THAT(doubles(point.function(scalar(NAN))), ElementsAre(IsNan()));
}

TEST(Special, DerivativesAtZeroNeedNoDivision) {
  const Tensor zero = doubles_of({0});
  EXPECT_TRUE(has_digits_of(curvature_of(sinc)(zero), {-3.289868133696453}, 1e-14));
  EXPECT_THAT(doubles(cat({slope_of(i0e)(zero), slope_of(i1e)(zero), slope_of(i1)(zero)})), ElementsAre(0, 0.5, 0.5));
  EXPECT_THAT(doubles(curvature_of([](const Tensor& x) { return logaddexp(x, 0); })(zero)), ElementsAre(0.25));
}

TEST(Special, AFactorOfZeroHidesItsLogarithm) {
  const Tensor y = doubles_of({0, -1, INFINITY, 2});
  const OfTensor hidden = [](const Tensor& x) { return xlogy(0, x) + xlog1py(0, x); };
  EXPECT_THAT(doubles(hidden(y)), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(doubles(slope_of(hidden)(y)), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(doubles(xlogy(0, doubles_of({NAN}))), ElementsAre(IsNan()));
}

}  // namespace
}  // namespace topcell::testing
