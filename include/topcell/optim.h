#pragma once

#include <topcell/optim/first_order.h>
