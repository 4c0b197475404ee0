#pragma once

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/attention.h>
#include <topcell/ops/convolution.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/losses.h>
#include <topcell/ops/normalization.h>
#include <topcell/ops/pooling.h>
#include <topcell/ops/products.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/softmax.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>
