#include <topcell/fft.h>
#include <topcell/ops.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/science/fourier.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/arguments.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/creation.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// `kernels::Fourier` along `dim`. It takes n, and may take the result's size along `dim`. Its gradient is the same op
/// in the other direction, with the size of its input.
struct FourierTransform {
  static constexpr const char* name = "fourier_transform";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_complex = true;
  static constexpr std::array linear_in{input(0)};
  int dim = 0;
  bool inverse = false;
  bool one_sided = false;
  bool mirrored = false;
  /// How many times the result is divided by √n.
  int roots = 0;

  void attributes(Fields& f) {
    f("dim", dim)("inverse", inverse)("one_sided", one_sided)("mirrored", mirrored)("roots", roots);
  }
  TensorType infer(Shaped x, Values n, ValuesList size) const {
    const DType part = detail::part_of(x.dtype);
    const bool takes_reals = one_sided && !inverse;
    require_floating(part);
    require(is_complex(x.dtype) != takes_reals, "is not defined for {}", x.dtype);
    require(ErrorKind::index, dim >= 0 && dim < x.rank(), "dim {} is out of range for rank {}", dim, x.rank());
    require(n.count() == 1, "the signal's length must be one number");
    require(n[0] > 0, "the signal's length must be positive, but is {}", n[0]);
    Shape shape = x;
    shape[dim] = size.size() != 0 ? size[0][0] : takes_reals ? floor_div(n[0], 2) + 1 : n[0];
    // So the kernel's tables are in proportion to a tensor, whatever a stored graph asks for.
    require(floor_div(n[0], 2) <= greatest(x[dim], shape[dim]), "neither side holds a transform of length {}", n[0]);
    return {one_sided && inverse ? part : promote_types(part, complex64), shape};
  }
  void compute(Tensor& out, Inputs in) const {
    const int64_t n = values_of(in[1])[0].raw();
    const kernels::Fourier fourier{n, inverse, one_sided, mirrored, std::pow(n, -0.5 * roots)};
    kernels::fourier_transform(fourier, out.body().data, out.size(dim), in[0].body().data, lines_of(in[0], dim));
  }
  void gradient(GradBuilder& g, const Tensor& dy) const {
    const FourierTransform adjoint{dim, !inverse, one_sided, mirrored, roots};
    g.give(g.input(0), call(adjoint, dy, g.input(1), select(shape_of(g.input(0)), 0, dim)));
  }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

/// Where each sample of each frame lies in a signal. It takes the lengths of a frame, a hop and the window.
struct FramePositions {
  static constexpr const char* name = "frame_positions";
  static constexpr bool differentiable = false;
  static constexpr bool takes_strided = true;
  static constexpr bool takes_any_dtype = true;

  TensorType infer(Shaped signal, Shaped window, Values lengths) const {
    const Size frame = lengths[0], hop = lengths[1];
    require(frame > 0 && frame <= signal[-1], "n_fft must be from 1 to the padded signal's length, {}, but is {}",
            signal[-1], frame);
    require(hop > 0, "hop_length must be positive, but is {}", hop);
    require(window.rank() == 1, "the window must have one dimension");
    require_same(window[0], lengths[2], "the window's size and win_length");
    return {int64, {floor_div(signal[-1] - frame, hop) + 1, frame}};
  }
  void compute(Tensor& out, const Tensor& /*signal*/, const Tensor& /*window*/, const Tensor& lengths) const {
    const int64_t hop = values_of(lengths)[1].raw(), frames = out.size(0), frame = out.size(1);
    int64_t* next = mutable_data<int64_t>(out);
    for (int64_t t = 0; t < frames; ++t, next += frame) std::iota(next, next + frame, t * hop);
  }
  Batched batch(const Batch& b) const { return by_shapes(*this, b, first_two); }
};

constexpr std::string_view fourier_norms[] = {"backward", "ortho", "forward"};

/// What tells the four transforms apart.
struct FourierKind {
  bool inverse;
  bool one_sided;

  /// `n` is undefined if the input decides the length.
  Tensor along(const Tensor& input, int dim, Tensor n, fft::Norm norm) const {
    const bool gives_reals = one_sided && inverse;
    if (!n.defined()) n = gives_reals ? 2 * (size_of(input, dim) - 1) : size_of(input, dim);
    const DType floating = as_floating(input.dtype());
    const Tensor x = promoted(input, one_sided && !inverse ? floating : promote_types(floating, complex64));
    const int roots = norm == fft::Norm::ortho ? 1 : inverse == (norm == fft::Norm::backward) ? 2 : 0;
    return call(FourierTransform{dim, inverse, one_sided, gives_reals, roots}, x, n);
  }
};

/// Undefined if they are left out.
Tensor given_lengths(const Sizes& lengths) { return lengths.tensor().numel() == 0 ? Tensor() : lengths.tensor(); }

Tensor transform_one_dim(const char* name, FourierKind kind, const Input& input, const fft::Options& options) {
  const Tensor n = given_lengths(options.n);
  return public_op(name, input).with(n, options.dim, fourier_norms[static_cast<int>(options.norm)]).run([&] {
    return kind.along(input, existing_dim(input, options.dim), n, options.norm);
  });
}

/// The dimensions that the options name, counted from the front.
Ints transformed_dims(const Tensor& input, const fft::MultiOptions& options) {
  const int64_t lengths = options.s.tensor().numel();
  Ints dims = options.dim;
  if (dims.empty()) {
    require(ErrorKind::shape, lengths <= input.rank(), "s has {} lengths, but there are {} dimensions", lengths,
            input.rank());
    for (int64_t back = lengths != 0 ? lengths : std::max(input.rank(), 1); back > 0; --back) dims.push_back(-back);
  }
  require(lengths == 0 || lengths == std::ssize(dims), "s and dim must be equally long");
  static_cast<void>(DimSet::of(dims, input.rank()));  // fails for one that is repeated
  Ints from_front;
  for (const int64_t dim : dims) from_front.push_back(existing_dim(input, dim));
  return from_front;
}

/// Whether entry `i` of the lengths is the number -1. In a trace, it may stand beside symbols.
bool keeps_its_length(const Tensor& lengths, int64_t i) {
  if (!is_placeholder(lengths)) return !lacks_elements(lengths) && values_of(lengths)[i].raw() == -1;
  const Inferred* known = tracer_of(lengths).find(lengths);
  if (!known || !known->values) return false;
  const Size length = (*known->values)[i];
  return !length.emitter() && length.raw() == -1;
}

Tensor transform_dims(const char* name, FourierKind kind, const Input& input, const fft::MultiOptions& options) {
  const Tensor s = given_lengths(options.s);
  return public_op(name, input).with(s, options.dim, fourier_norms[static_cast<int>(options.norm)]).run([&] {
    const Ints dims = transformed_dims(input, options);
    const int64_t last = std::ssize(dims) - 1;
    Tensor result = input;
    for (int64_t step = 0; step <= last; ++step) {
      // The last of the dimensions is the one-sided one, so it is next to the reals.
      const int64_t i = kind.inverse ? step : last - step;
      const Tensor n = s.defined() && !keeps_its_length(s, i) ? select(flatten(s), 0, i) : Tensor();
      result = FourierKind{kind.inverse, kind.one_sided && i == last}.along(result, static_cast<int>(dims[i]), n,
                                                                            options.norm);
    }
    return result;
  });
}

Tensor rolled_by_half(const char* name, int sign, const Input& input, const Ints& dims) {
  return public_op(name, input, dims).run([&] {
    Tensor result = input;
    for (const int64_t dim : dims.empty() ? dim_list(DimSet::all(input->rank())) : dims) {
      result = roll(result, sign * floor_divide(size_of(input, dim), 2), dim);
    }
    return result;
  });
}

Tensor sample_frequencies(const char* name, bool one_sided, Integer n, double d, TensorOptions options) {
  return public_op(name, Location{}, n).with(d, options.dtype).run([&] {
    const Pause pause;
    const DType dtype = options.dtype.value_or(callers_default_dtype());
    require(is_floating(dtype), "needs a floating dtype, not {}", dtype);
    require(n.number() >= 0, "n must not be negative");
    const Tensor count = reshape(Sizes{n}.tensor(), {});
    const Tensor k = arange(one_sided ? floor_divide(count, 2) + 1 : count);
    const Tensor cycles = one_sided ? k : where(2 * k < count, k, k - count);
    return to(to(cycles, float64) / (to(count, float64) * d), dtype);
  });
}

}  // namespace
}  // namespace op

using namespace op;

namespace fft {

Tensor fft(Input input, const Options& options) { return transform_one_dim("fft", {false, false}, input, options); }
Tensor ifft(Input input, const Options& options) { return transform_one_dim("ifft", {true, false}, input, options); }
Tensor rfft(Input input, const Options& options) { return transform_one_dim("rfft", {false, true}, input, options); }
Tensor irfft(Input input, const Options& options) { return transform_one_dim("irfft", {true, true}, input, options); }

Tensor fftn(Input input, const MultiOptions& options) { return transform_dims("fftn", {false, false}, input, options); }
Tensor ifftn(Input input, const MultiOptions& options) {
  return transform_dims("ifftn", {true, false}, input, options);
}
Tensor rfftn(Input input, const MultiOptions& options) {
  return transform_dims("rfftn", {false, true}, input, options);
}
Tensor irfftn(Input input, const MultiOptions& options) {
  return transform_dims("irfftn", {true, true}, input, options);
}

Tensor fftshift(Input input, const Ints& dims) { return rolled_by_half("fftshift", 1, input, dims); }
Tensor ifftshift(Input input, const Ints& dims) { return rolled_by_half("ifftshift", -1, input, dims); }

Tensor fftfreq(Integer n, double d, TensorOptions options) {
  return sample_frequencies("fftfreq", false, n, d, options);
}
Tensor rfftfreq(Integer n, double d, TensorOptions options) {
  return sample_frequencies("rfftfreq", true, n, d, options);
}

}  // namespace fft

Tensor stft(Input input, int64_t n_fft, const StftOptions& options) {
  return public_op("stft", input, n_fft)
      .with(options.hop_length, options.win_length, options.window, options.center,
            mode_name(options.pad_mode, pad_modes), options.normalized, options.onesided)
      .run([&] {
        require(ErrorKind::dtype, is_differentiable(input->dtype()), "needs a floating or complex signal");
        require(ErrorKind::shape, input->rank() == 1 || input->rank() == 2,
                "the signal must have one or two dimensions");
        require(n_fft > 0, "n_fft must be positive");
        const int64_t length = options.win_length.value_or(n_fft);
        require(length > 0 && length <= n_fft, "win_length must be from 1 to n_fft, but is {}", length);
        const int64_t spare = n_fft - length;
        const Tensor window = options.window.defined() ? options.window : expand(scalar(1, {input->dtype()}), length);
        const Tensor signal = options.center ? pad(input, {n_fft / 2, n_fft / 2}, {options.pad_mode}) : *input;
        const Sizes lengths{n_fft, options.hop_length.value_or(n_fft / 4), length};
        const Tensor samples =
            select_entries(signal, signal.rank() - 1, call(FramePositions{}, signal, window, lengths.tensor()));
        const Tensor frames = samples * pad(window, {spare / 2, spare - spare / 2});
        const bool one_sided = options.onesided.value_or(!is_complex(frames.dtype()));
        require(!one_sided || !is_complex(frames.dtype()), "a complex signal or window has no one-sided transform");
        const fft::Norm norm = options.normalized ? fft::Norm::ortho : fft::Norm::backward;
        return transpose(FourierKind{false, one_sided}.along(frames, frames.rank() - 1, {}, norm));
      });
}

namespace {

fft::Norm norm_in(const Arguments& a) { return mode_named<fft::Norm>(a.text(3, "backward"), fourier_norms, "norm"); }

template <Tensor (*function)(Input, const fft::Options&)>
OpEntry fourier_entry(const char* name) {
  return {name, "input, n, dim, norm", [](const Arguments& a) -> Tensors {
            return function(a.tensor(0), {a.has(1) ? a.sizes(1) : Sizes(), a.integer(2, -1), norm_in(a)});
          }};
}

template <Tensor (*function)(Input, const fft::MultiOptions&)>
OpEntry multi_fourier_entry(const char* name) {
  return {name, "input, s, dim, norm", [](const Arguments& a) -> Tensors {
            return function(a.tensor(0), {a.has(1) ? a.sizes(1) : Sizes(), a.ints(2, {}), norm_in(a)});
          }};
}

Tensors stft_entry(const Arguments& a) {
  const auto length = [&](size_t i) { return a.has(i) ? std::optional(a.integer(i)) : std::nullopt; };
  const auto pad_mode = mode_named<PadMode>(a.text(6, "reflect"), pad_modes);
  const auto onesided = a.has(8) ? std::optional(a.flag(8)) : std::nullopt;
  return stft(a.tensor(0), a.integer(1),
              {length(2), length(3), a.optional_tensor(4), a.flag(5, true), pad_mode, a.flag(7), onesided});
}

}  // namespace

OpFamily fourier_ops() {
  using A = const Arguments&;
  return {
      {fourier_entry<fft::fft>("fft"),
       fourier_entry<fft::ifft>("ifft"),
       fourier_entry<fft::rfft>("rfft"),
       fourier_entry<fft::irfft>("irfft"),
       multi_fourier_entry<fft::fftn>("fftn"),
       multi_fourier_entry<fft::ifftn>("ifftn"),
       multi_fourier_entry<fft::rfftn>("rfftn"),
       multi_fourier_entry<fft::irfftn>("irfftn"),
       {"fftshift", "input, dim", [](A a) -> Tensors { return fft::fftshift(a.tensor(0), a.ints(1, {})); }},
       {"ifftshift", "input, dim", [](A a) -> Tensors { return fft::ifftshift(a.tensor(0), a.ints(1, {})); }},
       {"fftfreq", "n, d, dtype",
        [](A a) -> Tensors { return fft::fftfreq(a.index(0), a.real(1, 1), {dtype_in(a, 2)}); }},
       {"rfftfreq", "n, d, dtype",
        [](A a) -> Tensors { return fft::rfftfreq(a.index(0), a.real(1, 1), {dtype_in(a, 2)}); }},
       {"stft", "input, n_fft, hop_length, win_length, window, center, pad_mode, normalized, onesided", stft_entry}},
      primitives<FourierTransform, FramePositions>()};
}

}  // namespace topcell
