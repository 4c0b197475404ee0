#pragma once

/// \file
/// All ops. They have PyTorch's names, meaning, defaults and type promotion, and never change their inputs.

#include <topcell/ops/activations.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/attention.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/convolution.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/einsum.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/geometry.h>
#include <topcell/ops/indexing.h>
#include <topcell/ops/likelihoods.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/losses.h>
#include <topcell/ops/math.h>
#include <topcell/ops/normalization.h>
#include <topcell/ops/order.h>
#include <topcell/ops/pooling.h>
#include <topcell/ops/products.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/resizing.h>
#include <topcell/ops/scans.h>
#include <topcell/ops/scatters.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/softmax.h>
#include <topcell/ops/special.h>
#include <topcell/ops/statistics.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>
