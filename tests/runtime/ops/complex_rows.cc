// Each complex tensor of a row is made from its pairs of reals, and gives its own, so finite differences reach it.

#include <complex>
#include <numbers>

#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

using Complex = std::complex<double>;

Complex complex_at(const Tensor& pairs, Ints index) {
  index.push_back(0);
  const double x = at(pairs, index);
  index[index.size() - 1] = 1;
  return {x, at(pairs, index)};
}

/// The pairs of a complex tensor whose element at each index is `element(index)`.
Tensor tabulate_pairs(Ints shape, const std::function<Complex(const Ints&)>& element) {
  shape.push_back(2);
  return tabulate(shape, [&](const Ints& index) {
    const Complex z = element(std::span(index.data(), index.size() - 1));
    return index[index.size() - 1] == 0 ? z.real() : z.imag();
  });
}

/// On shapes [n, m] and [m], with real parts that keep clear of 0 and of the cut of `log`.
Row complex_row(const std::string& name, Tensor (*op)(const Tensor&, const Tensor&),
                Complex (*reference)(Complex, Complex)) {
  return {
      name,
      [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m, 2}, 0.5, 2), d.reals({m, 2}, 0.5, 2)}; },
      [op](In x) {
        const Tensor a = view_as_complex(x[0]);
        return view_as_real(op(a, view_as_complex(x[1])));
      },
      [reference](In x) {
        return tabulate_pairs({x[0].size(0), x[0].size(1)},
                              [&](const Ints& i) { return reference(complex_at(x[0], i), complex_at(x[1], i)); });
      }};
}

/// A function of each row of [n, m], which gives `width(m)` elements. Element k has the terms `term(z[j], j, k, m)`.
Row line_row(const std::string& name, Tensor (*op)(const Tensor&), int64_t (*width)(int64_t),
             Complex (*term)(Complex, int64_t, int64_t, int64_t), int64_t least_size = 0) {
  const auto reference = [=](In x) {
    const int64_t m = x[0].size(1);
    return tabulate_pairs({x[0].size(0), width(m)}, [&](const Ints& i) {
      Complex total;
      for (int64_t j = 0; j < m; ++j) total += term(complex_at(x[0], {i[0], j}), j, i[1], m);
      return total;
    });
  };
  return {name, [](Draw& d, int64_t n, int64_t m) { return d.reals({n, m, 2}); },
          [op](In x) { return view_as_real(to(op(view_as_complex(x[0])), complex128)); }, reference, least_size};
}

Complex turn_by(int64_t k, int64_t n) {
  return std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
}

using Z = const Tensor&;

const bool added_complex_elements = add_rows({
    complex_row(
        "complex_arithmetic", [](Z a, Z b) { return -(a * conj(b) + 2) / (a - 3 * square(b) - 9); },
        [](Complex a, Complex b) { return -(a * std::conj(b) + 2.0) / (a - 3.0 * b * b - 9.0); }),
    complex_row(
        "complex_functions", [](Z a, Z b) { return exp(a) * log(b) + sqrt(a) * reciprocal(b); },
        [](Complex a, Complex b) { return std::exp(a) * std::log(b) + std::sqrt(a) / b; }),
    complex_row(
        "complex_pow", [](Z a, Z b) { return pow(a, b) + pow(a, -3); },
        [](Complex a, Complex b) { return std::pow(a, b) + 1.0 / (a * a * a); }),
    complex_row(
        "complex_parts", [](Z a, Z b) { return complex(abs(a) * imag(a), angle(b) + real(b)) * real(a); },
        [](Complex a, Complex b) { return Complex(std::abs(a) * a.imag(), std::arg(b) + b.real()) * a.real(); }),
    complex_row(
        "complex_where", [](Z a, Z b) { return where(real(a) > 1, a, b) * Complex(0, 2); },
        [](Complex a, Complex b) { return (a.real() > 1 ? a : b) * Complex(0, 2); }),
});

const bool added_complex_lines = add_rows({
    line_row(
        "complex_sum", [](Z z) { return sum(z, 1, true); }, [](int64_t) { return int64_t{1}; },
        [](Complex z, int64_t, int64_t, int64_t) { return z; }),
    line_row(
        "complex_mean", [](Z z) { return mean(z, 1, true); }, [](int64_t) { return int64_t{1}; },
        [](Complex z, int64_t, int64_t, int64_t m) { return z / static_cast<double>(m); }, 1),
    line_row(
        "complex_cumsum", [](Z z) { return cumsum(z, 1); }, [](int64_t m) { return m; },
        [](Complex z, int64_t j, int64_t k, int64_t) { return j <= k ? z : 0; }),
    line_row(
        "complex_gathers", [](Z z) { return gather(tile(flip(z, 1), {2}), 1, zeros({size_of(z, 0), 3}, {int64})); },
        [](int64_t) { return int64_t{3}; }, [](Complex z, int64_t j, int64_t, int64_t m) { return j == m - 1 ? z : 0; },
        1),
    {"complex_prod", [](Draw& d, int64_t n, int64_t m) { return d.reals({n, m, 2}); },
     [](In x) { return view_as_real(prod(view_as_complex(x[0]), 0)); },
     [](In x) {
       return tabulate_pairs(x[0].size(1), [&](const Ints& i) {
         Complex product = 1;
         for (int64_t j = 0; j < x[0].size(0); ++j) product *= complex_at(x[0], {j, i[0]});
         return product;
       });
     }},
    {"complex_linear",
     [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m, 2}), d.reals({3, m, 2})}; },
     [](In x) {
       const Tensor a = view_as_complex(x[0]);
       return view_as_real(linear(a, view_as_complex(x[1])));
     },
     [](In x) { return view_as_real(sum(unsqueeze(view_as_complex(x[0]), 1) * view_as_complex(x[1]), -1)); }},
});

const bool added_transforms = add_rows({
    line_row(
        "fft", [](Z z) { return fft::fft(z); }, [](int64_t m) { return m; },
        [](Complex z, int64_t j, int64_t k, int64_t m) { return z * turn_by(-j * k, m); }, 1),
    line_row(
        "ifft", [](Z z) { return fft::ifft(z, {.n = 4}); }, [](int64_t) { return int64_t{4}; },
        [](Complex z, int64_t j, int64_t k, int64_t) { return j < 4 ? z * turn_by(j * k, 4) / 4.0 : 0; }),
    line_row(
        "rfft", [](Z z) { return fft::rfft(real(z), {.norm = fft::Norm::ortho}); }, [](int64_t m) { return m / 2 + 1; },
        [](Complex z, int64_t j, int64_t k, int64_t m) { return z.real() * turn_by(-j * k, m) / std::sqrt(m); }, 1),
    line_row(
        "irfft", [](Z z) { return fft::irfft(z, {.norm = fft::Norm::forward}); }, [](int64_t m) { return 2 * m - 2; },
        [](Complex z, int64_t j, int64_t k, int64_t m) -> Complex {
          return (z * turn_by(j * k, 2 * m - 2)).real() * (j == 0 || j == m - 1 ? 1 : 2);
        },
        2),
    line_row(
        "irfft_odd", [](Z z) { return fft::irfft(z, {.n = 5}); }, [](int64_t) { return int64_t{5}; },
        [](Complex z, int64_t j, int64_t k, int64_t) -> Complex {
          return (z * turn_by(j * k, 5)).real() * (j == 0 ? 0.2 : j < 3 ? 0.4 : 0);
        }),
    {"rfftn", matrices(1), [](In x) { return view_as_real(fft::rfftn(x[0], {.s = {-1, 4}})); },
     [](In x) { return view_as_real(fft::fft(fft::rfft(x[0], {.n = 4}), {.dim = 0})); }, 1},
    {"irfftn", matrices(1), [](In x) { return fft::irfftn(fft::rfftn(x[0]), {.s = shape_of(x[0])}); }, itself, 1},
    {"ifftn", matrices(1), [](In x) { return real(fft::ifftn(fft::fftn(x[0], {.dim = {1, 0}}))); }, itself, 1},
    {"fftshift", matrices(1),
     [](In x) -> Tensors { return {fft::fftshift(x[0], 1), fft::ifftshift(fft::fftshift(x[0]))}; },
     [](In x) -> Tensors { return {roll(x[0], x[0].size(1) / 2, 1), x[0]}; }},
    {"stft", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m + 3}), d.reals({3})}; },
     [](In x) { return view_as_real(stft(x[0], 4, {.hop_length = 2, .win_length = 3, .window = x[1]})); },
     [](In x) {
       const int64_t last = x[0].size(1) - 1;
       return tabulate_pairs({x[0].size(0), 3, (last + 1) / 2 + 1}, [&](const Ints& i) {
         Complex total;
         for (int64_t j = 0; j < 3; ++j) {
           const int64_t reflected = last - std::abs(last - std::abs(2 * i[2] + j - 2));
           total += at(x[0], {i[0], reflected}) * at(x[1], j) * turn_by(-j * i[1], 4);
         }
         return total;
       });
     }},
});

}  // namespace
}  // namespace topcell::testing
