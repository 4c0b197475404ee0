#pragma once

/// \file
/// Discrete Fourier transforms, in O(n log n) for every length. They take integers in the default dtype.

#include <topcell/creation.h>
#include <topcell/ops/resizing.h>

#include <optional>

namespace topcell {

/// Fourier transforms, as in `torch.fft`.
namespace fft {

/// Which direction is divided by the length, n.
enum class Norm : uint8_t {
  backward,  ///< The inverse transform.
  ortho,     ///< Each is divided by √n, so that both keep a signal's energy.
  forward    ///< The forward transform.
};

/// For a transform along one dimension.
struct Options {
  /// The signal's length: the input is cut, or filled with zeros, to fit it. If left out, it is what the input fits.
  Sizes n = {};
  /// The dimension.
  int64_t dim = -1;
  /// The scaling.
  Norm norm = Norm::backward;
};

/// For a transform along several dimensions.
struct MultiOptions {
  /// The signal's length along each, as for `Options::n`. A number -1 keeps the input's size.
  Sizes s = {};
  /// The dimensions. If left out: the last, as many as `s` has, or else all.
  Ints dim = {};
  /// The scaling.
  Norm norm = Norm::backward;
};

/// y[k] = Σ x[j] exp(-2πi jk / n), which is complex.
Tensor fft(Input input, const Options& options = {});
/// The inverse of `fft`.
Tensor ifft(Input input, const Options& options = {});
/// `fft` of a real signal, without the negative frequencies, which mirror the others. It has n / 2 + 1 elements.
Tensor rfft(Input input, const Options& options = {});
/// The inverse of `rfft`. Unless `n` is given, m frequencies give 2(m - 1) reals.
Tensor irfft(Input input, const Options& options = {});

///@{
/// The same along several dimensions. The real forms leave out the negative frequencies of the last of them.
Tensor fftn(Input input, const MultiOptions& options = {});
Tensor ifftn(Input input, const MultiOptions& options = {});
Tensor rfftn(Input input, const MultiOptions& options = {});
Tensor irfftn(Input input, const MultiOptions& options = {});
///@}

/// Rolls these dimensions, or all, so that frequency 0 is in the middle.
Tensor fftshift(Input input, const Ints& dims = {});
/// The inverse of `fftshift`.
Tensor ifftshift(Input input, const Ints& dims = {});

/// The frequency of each element of `fft`, for `n` samples that are `d` apart.
Tensor fftfreq(Integer n, double d = 1, TensorOptions options = {});
/// The same for `rfft`.
Tensor rfftfreq(Integer n, double d = 1, TensorOptions options = {});
///@{
/// The same with the dtype alone in place of the options.
Tensor fftfreq(Integer n, double d, detail::BareDType auto dtype) { return fftfreq(n, d, {.dtype = dtype}); }
Tensor rfftfreq(Integer n, double d, detail::BareDType auto dtype) { return rfftfreq(n, d, {.dtype = dtype}); }
///@}

}  // namespace fft

/// For `stft`.
struct StftOptions {
  /// The samples from one frame to the next. If left out: a quarter of `n_fft`.
  std::optional<int64_t> hop_length = {};
  /// The window's length; zeros on both sides bring it to `n_fft`. If left out: `n_fft`.
  std::optional<int64_t> win_length = {};
  /// The weight of each sample of a frame. If left out: ones.
  Tensor window = {};
  /// Whether the signal is padded by `n_fft` / 2 at both ends, so that frame t is centred on sample t · `hop_length`.
  bool center = true;
  /// How it is padded.
  PadMode pad_mode = PadMode::reflect;
  /// Whether the result is divided by √`n_fft`.
  bool normalized = false;
  /// Whether the negative frequencies are left out. If left out: whether the signal and the window are real.
  std::optional<bool> onesided = {};
};

/// The transforms of a signal's overlapping frames: [samples] or [batch, samples] -> complex [..., frequencies,
/// frames].
Tensor stft(Input input, int64_t n_fft, const StftOptions& options = {});

}  // namespace topcell
