#pragma once

/* The version of these headers, for C and C++. The build reads it here. */
#define TOPCELL_VERSION_MAJOR 0
#define TOPCELL_VERSION_MINOR 1
#define TOPCELL_VERSION_PATCH 0

#define TOPCELL_AT_LEAST(major, minor, patch)                                                \
  (TOPCELL_VERSION_MAJOR * 1000000 + TOPCELL_VERSION_MINOR * 1000 + TOPCELL_VERSION_PATCH >= \
   (major) * 1000000 + (minor) * 1000 + (patch))

#define TOPCELL_DOTTED_TEXT(major, minor, patch) #major "." #minor "." #patch
#define TOPCELL_DOTTED(major, minor, patch) TOPCELL_DOTTED_TEXT(major, minor, patch)
/* As text, such as "0.1.0". */
#define TOPCELL_VERSION TOPCELL_DOTTED(TOPCELL_VERSION_MAJOR, TOPCELL_VERSION_MINOR, TOPCELL_VERSION_PATCH)
