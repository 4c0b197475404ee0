#pragma once

// Draws an op's arguments by the names of its parameters.

#include <sstream>

#include "runtime/dispatch/op_table.h"
#include "tests/fuzz/ops/tensors.h"

namespace topcell::fuzz {

inline bool is_among(std::string_view word, std::string_view words) {
  return (' ' + std::string(words) + ' ').find(' ' + std::string(word) + ' ') != std::string::npos;
}

/// Shapes that fit each other, one for each parameter; `*` for those that are left out. A letter is a size, its capital
/// that size times the groups, a digit itself, `+` a few more than the size before it,
/// and `*` the call's run of any number of sizes.
inline std::string_view forms_of(std::string_view op) {
  static const std::pair<std::string_view, std::string_view> forms[] = {
      {"matmul", "*ab *bc"},
      {"linear", "*a ba b"},
      {"prelu", "ab* b"},
      {"conv1d", "aBc+ Dbe D"},
      {"conv2d", "aBc+d+ Ebfg E"},
      {"conv_transpose2d", "aBc+d+ Befg E"},
      {"max_pool2d avg_pool2d adaptive_avg_pool2d interpolate", "abc+d+ ef"},
      {"scaled_dot_product_attention", "*ab *cb *cd *ac"},
      {"cross_entropy nll_loss", "ab+* a* b+"},
      {"layer_norm rms_norm", "*a a a a"},
      {"group_norm", "aB* * B B"},
      {"batch_norm", "ab* b b b b"},
      {"embedding", "* a+b"},
      {"index_select index_add", "a+* * c c*"},
      {"index index_update index_put", "a+b+* * * c a+ *"},
      {"lstm", "abC Cc C 2bc"},
      {"gru", "abC Cc C 1bc"},
      {"reshape", "aB* *bA"},
      {"expand", "1* ab*"},
      {"sum_to_size", "ab* 1*"},
      {"split", "A* aa"},
      {"diagonal tril triu", "ab*"},
      {"multinomial pad narrow select topk", "a+b+"},
      {"gather scatter_add", "a+b+ * cd a+b+"},
      {"slice_scatter", "a* b*"},
      {"conv3d", "aBc+d+1 Ebfg1 E"},
      {"conv_transpose1d", "aBc+ Bef E"},
      {"conv_transpose3d", "aBcd1 Befg1 E"},
      {"max_pool1d avg_pool1d adaptive_avg_pool1d", "abc+ e"},
      {"max_pool3d avg_pool3d adaptive_avg_pool3d", "abc+d+3 e"},
      {"adaptive_max_pool2d unfold", "abc+d+ ef"},
      {"pixel_shuffle pixel_unshuffle", "*4ab"},
      {"instance_norm", "abc+* b b b b"},
      {"grid_sample", "abcd aef2"},
      {"scatter scatter_reduce", "a+b+ * cd a+b+"},
      {"take_along_dim", "a+b+ c1"},
      {"index_copy index_fill", "a+* * c c*"},
      {"dot outer bincount", "a a"},
      {"cross", "*3 *3"},
      {"cdist searchsorted", "*ab *cb"},
      {"diag trace", "ab"},
      {"quantile", "* a"},
      {"ctc_loss", "a+bc+ bd+ b b"},
      {"image_summary", "* a3bc"},
      {"view_as_complex", "*2"},
      {"stft", "a8+ * * * 4"},
      {"cholesky cholesky_ex det slogdet eigh eigvalsh inv inv_ex lu_factor lu_factor_ex", "*aa"},
      {"matrix_exp matrix_power", "*aa"},
      {"solve solve_ex solve_triangular", "*aa *ab"},
      {"cholesky_solve", "*ab *aa"},
      {"lu_solve", "*aa *a *ab"},
      {"qr svd svdvals pinv matrix_norm lstsq", "*ab *ac"},
  };
  const auto* found = std::ranges::find_if(forms, [&](const auto& entry) { return is_among(op, entry.first); });
  return found == std::end(forms) ? "" : found->second;
}

/// What the letters of a form stand for. Calls that differ in this alone are mostly one path of a cell.
struct Palette {
  explicit Palette(Dice& dice) {
    for (int64_t& size : sizes) size = dice.one_in(5) ? dice.one_of({0, 0, 7, 8, 16, 17, 33, 65}) : 1 + dice.below(4);
    // They are a window's sides, and a wide window on a wide image would pass for a hang.
    for (const char letter : {'f', 'g'}) sizes[letter - 'a'] %= 9;
    if (!dice.one_in(3)) return;
    const auto some = [&]() -> int64_t& { return sizes[dice.below(4) + (dice.one_in(2) ? run : dice.below(4))]; };
    for (int count = dice.below(3); count >= 0; --count) some() = dice.huge();
    for (int count = dice.below(4); count > 0; --count) some() = 0;
  }

  /// Where the sizes of `*` start.
  static constexpr int run = 7;
  int64_t sizes[run + max_rank];
};

class ArgumentDraw {
 public:
  ArgumentDraw(const OpEntry& entry, Dice dice, const Palette& palette)
      : entry_(entry), dice_(dice), palette_(palette) {}

  std::vector<Argument> all() {
    std::istringstream forms{std::string(forms_of(entry_.name))};
    std::vector<Argument> arguments;
    for (const std::string_view name : entry_.parameter_names()) {
      if (!(forms >> form_)) form_ = "*";
      const bool is_left_out = is_among(name, optional)       ? dice_.one_in(2)
                               : is_among(name, "dim weight") ? dice_.one_in(8)
                                                              : dice_.is_hostile();
      arguments.push_back(is_left_out ? Argument() : named(name));
    }
    return arguments;
  }

 private:
  static constexpr std::string_view optional =
      "bias attn_mask pos_weight min max dtype scale dropout_p label_smoothing padding_idx size "
      "scale_factor stride padding dilation output_padding decimals eps num_classes";

  Argument named(std::string_view name) {
    if (is_among(name, "input other min max") &&
        is_among(entry_.name, "add sub mul div pow where clamp lt remainder")) {
      return dice_.one_in(4) ? Argument(number()) : tensor(dtype_);
    }
    if (name == "pivots") return tensor(int32);
    if (is_among(name, "indices targets input_lengths target_lengths")) return tensor(int64);
    if (entry_.name == std::string_view("bincount") && name == "input") return tensor(int64);
    if (entry_.name == std::string_view("movedim") && name != "input") return dim();
    if (entry_.name == std::string_view("index_fill") && name == "value") return number();
    if (is_among(name, "repeats minlength blank upscale_factor downscale_factor")) return index(0, 3);
    if (name == "index" && entry_.name == std::string_view("select")) return index(-3, 3);
    if (name == "index" || (name == "input" && is_among(entry_.name, "embedding one_hot")) ||
        (name == "target" && is_among(entry_.name, "cross_entropy nll_loss") && !dice_.one_in(4))) {
      return tensor(dice_.one_of({int64, int64, int32}));
    }
    if (is_among(name, "mask condition") || (name == "attn_mask" && dice_.one_in(2))) return tensor(boolean);
    if (name == "value" && is_among(entry_.name, "scalar pad masked_fill")) return number();
    if (name == "target" && entry_.name == std::string_view("cross_entropy")) form_ = "ab+*";
    if (is_among(name,
                 "input other target weight bias pos_weight src source query key value attn_mask running_mean "
                 "running_var gates offsets state gradient A B LU input2 "
                 "x1 x2 a b tensor vec2 grid var q weights sorted_sequence log_probs real imag")) {
      return tensor(dtype_);
    }
    if (name == "end" && entry_.name == std::string_view("lerp")) return tensor(dtype_);
    if (is_among(name, "tensors operands")) return tensors();
    if (is_among(name, "shape sizes size output_size normalized_shape")) return sizes();
    if (is_among(name, "dim dim0 dim1 dim2 start_dim end_dim")) return dice_.one_in(8) ? Argument(dims()) : dim();
    if (name == "dims" && entry_.name == std::string_view("roll") && dice_.one_in(2)) return dim();
    if (name == "dims") return entry_.name == std::string_view("tile") ? list(dice_.below(4), 0, 3) : dims();
    if (name == "shifts") return list(1 + dice_.one_in(4), -5, 5);
    if (name == "bounds") return list(7, -3, 3);
    if (name == "pad") return list(dice_.one_of({2, 4, 2, 0}), -1, 3);
    if (name == "padding" && dice_.one_in(8)) return std::string("same");
    if (is_among(name, "padding output_padding")) return list(1 + dice_.one_in(3), 0, dice_.below(3));
    if (is_among(name, "kernel_size stride dilation")) return list(1 + dice_.one_in(3), 1, 3);
    if (is_among(name, "groups num_groups")) return Scalar(dice_.is_hostile() ? dice_.integer(0, 4) : groups_);
    if (is_among(name, "start end step") && is_among(entry_.name, "arange linspace")) return number();
    if (is_among(name, "start end offset diagonal padding_idx low")) return index(-4, 4);
    if (is_among(name, "decimals ignore_index chunks")) return Scalar(dice_.integer(-1, 4));
    if (is_among(name, "step length k n m steps num_classes num_samples high")) return index(0, 5);
    if (name == "fill_value") return number();
    if (name == "s") return dice_.one_in(2) ? Argument() : list(1, -1, 5);
    if (name == "norm") return std::string(dice_.one_of({"backward", "ortho", "forward"}));
    if (name == "pad_mode") return std::string(dice_.one_of({"constant", "reflect"}));
    if (name == "window") return dice_.one_in(2) ? Argument() : tensor(dtype_);
    if (is_among(name, "n_fft hop_length win_length")) return Scalar(dice_.one_in(4) ? dice_.integer(0, 6) : 4);
    if (is_among(name,
                 "alpha beta threshold negative_slope scale dropout_p label_smoothing delta eps momentum p ord "
                 "correction scale_factor lr min_val max_val rtol atol rcond nan posinf neginf d")) {
      return Scalar(dice_.real());
    }
    if (is_among(name,
                 "keepdim is_causal log_target training descending largest ceil_mode count_include_pad replacement "
                 "align_corners accumulate enable_gqa upper left adjoint unitriangular full_matrices equal_nan center "
                 "normalized onesided include_self use_input_stats return_inverse return_counts right full log_input "
                 "zero_infinity")) {
      return Scalar(dice_.one_in(2));
    }
    return text(name);
  }

  std::string text(std::string_view name) {
    if (name == "dtype") return std::string(name_of(dice_.dtype()));
    if (name == "reduction") return dice_.one_in(8) ? "batchmean" : dice_.one_of({"mean", "none", "sum"});
    if (name == "approximate") return dice_.one_of({"none", "tanh"});
    if (name == "tag") return "tag";
    if (name == "reduce") return dice_.one_of({"sum", "prod", "mean", "amax", "amin"});
    if (name == "interpolation") return dice_.one_of({"linear", "lower", "higher", "midpoint", "nearest"});
    if (name == "padding_mode") return dice_.one_of({"zeros", "border", "reflection"});
    if (name == "UPLO") return dice_.one_of({"L", "U"});
    if (name == "mode" && entry_.name == std::string_view("qr")) return dice_.one_of({"reduced", "complete", "r"});
    if (name == "mode" && entry_.name != std::string_view("pad"))
      return dice_.one_of({"nearest", "bilinear", "bicubic", "nearest-exact", "area"});
    if (name == "mode") return dice_.one_of({"constant", "reflect", "replicate", "circular"});
    if (name == "equation") {
      return equation_ = dice_.one_of({"ab,bc->ac", "...ab,...bc", "aa", "aab->ba", "ab,ab", "a,b", "abc,cbd,d->a"});
    }
    if (name != "subscript") throw std::logic_error("the fuzzer knows no parameter '" + std::string(name) + "'");
    std::string kinds(1 + dice_.below(4), ' ');
    for (char& kind : kinds) kind = dice_.one_of({'s', 'i', 't', 'n', 'e', 'm'});
    return kinds;
  }

  Scalar number() { return dice_.one_in(2) ? Scalar(dice_.integer(-2, 9)) : Scalar(dice_.real()); }
  Scalar dim() { return dice_.integer(-std::max(rank_, 1), std::max(rank_ - 1, 0)); }

  Argument index(int low, int high) {
    const Scalar number = dice_.integer(low, high);
    return dice_.one_in(8) ? Argument(scalar(number)) : number;
  }

  Ints list(int count, int low, int high) {
    Ints numbers;
    for (count += dice_.is_hostile() ? dice_.below(10) : 0; count > 0; --count) {
      numbers.push_back(dice_.integer(low, high));
    }
    return numbers;
  }

  Ints dims() {
    if (dice_.is_hostile()) return list(dice_.below(3), -rank_, rank_);
    const Ints order = shuffled(dice_, rank_);
    return std::span(order.data(), dice_.one_in(2) ? dice_.below(rank_ + 1) : rank_);
  }

  std::vector<int64_t> shape() {
    std::vector<int64_t> sizes;
    const auto add = [&](int64_t size) {
      sizes.push_back(dice_.is_hostile() && dice_.one_in(4) ? dice_.below(3) : size);
    };
    for (const char letter : form_) {
      if (letter == '*') {
        for (int i = 0; i < run_length_; ++i) add(palette_.sizes[Palette::run + i]);
      } else if (letter == '+') {
        int64_t& last = sizes.back();
        last += last > 0 && last < most_stored ? 4 : 0;
      } else if (std::isdigit(letter)) {
        add(letter - '0');
      } else {
        const int64_t size = palette_.sizes[std::tolower(letter) - 'a'];
        add(std::isupper(letter) && size < INT64_MAX / groups_ ? size * groups_ : size);
      }
    }
    return sizes;
  }

  Argument sizes() {
    std::vector<int64_t> sizes = shape();
    for (int64_t& size : sizes) size = dice_.is_hostile() ? dice_.integer(-1, -1) : size;
    return dice_.one_in(8) ? Argument(topcell::tensor(sizes)) : Ints(sizes);
  }

  /// All but the first may be shaped to broadcast.
  Tensor tensor(DType dtype) {
    std::vector<int64_t> sizes = shape();
    if (has_first_ && dice_.one_in(form_.starts_with('*') ? 4 : 32)) {
      for (int64_t& size : sizes) size = dice_.one_in(3) ? 1 : size;
      sizes.erase(sizes.begin(), sizes.begin() + dice_.below(sizes.size() + 1));
    }
    if (!std::exchange(has_first_, true)) rank_ = static_cast<int>(sizes.size());
    if (dice_.is_hostile() && dice_.one_in(2)) dtype = dice_.dtype();
    return draw_tensor(dice_.branch(), sizes, dtype);
  }

  /// One for each term of the equation, if there is one.
  Tensors tensors() {
    Tensors all;
    std::istringstream terms(equation_.substr(0, equation_.find('-')));
    for (std::string term; std::getline(terms, term, ',');) {
      form_ = term.starts_with("...") ? '*' + term.substr(3) : term;
      all.push_back(tensor(dtype_));
    }
    for (int count = equation_.empty() ? dice_.below(5) : 0; count > 0; --count) all.push_back(tensor(dtype_));
    return all;
  }

  const OpEntry& entry_;
  Dice dice_;
  const Palette& palette_;
  DType dtype_ =
      dice_.one_in(forms_of(entry_.name).empty() ? 3 : 12) ? dice_.dtype() : dice_.one_of({float32, float64});
  int run_length_ = dice_.one_in(16) ? dice_.below(max_rank + 1) : dice_.one_of({2, 1, 3, 0});
  int64_t groups_ =
      is_among(entry_.name, "lstm gru") ? 3 + is_among(entry_.name, "lstm") : dice_.one_of({1, 2, 1, 3, 17});
  int rank_ = 0;
  bool has_first_ = false;
  std::string form_;
  std::string equation_;
};

}  // namespace topcell::fuzz
