#pragma once

// The classes that a public header names but does not define. The library's sources read this first, or the shared
// library would export their members. See Note [Exports].

namespace topcell {
class [[gnu::visibility("hidden")]] SizeEmitter;

namespace detail {
class [[gnu::visibility("hidden")]] Audit;
class [[gnu::visibility("hidden")]] CellState;
struct [[gnu::visibility("hidden")]] FuncGraphBody;
class [[gnu::visibility("hidden")]] JitState;
struct [[gnu::visibility("hidden")]] MapLevel;
class [[gnu::visibility("hidden")]] Observer;
struct [[gnu::visibility("hidden")]] OpCallState;
struct [[gnu::visibility("hidden")]] OverrideLink;
class [[gnu::visibility("hidden")]] OverrideScope;
class [[gnu::visibility("hidden")]] ProfileLog;
class [[gnu::visibility("hidden")]] ProfileSpan;
struct [[gnu::visibility("hidden")]] TableCells;
class [[gnu::visibility("hidden")]] TapeState;
class [[gnu::visibility("hidden")]] Tracer;
class [[gnu::visibility("hidden")]] Transform;
class [[gnu::visibility("hidden")]] Workers;
}  // namespace detail
}  // namespace topcell
