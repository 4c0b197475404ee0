#include "dynamic/jit/saved_phases.h"

namespace topcell {
namespace {

// A call tries the phases one by one, and a function that ties them to sizes may have any number.
constexpr size_t most_phases = 256;

}  // namespace

std::vector<op::Size> SavedPhases::SizePattern::symbols(SizeEmitter& emitter, const CallSignature& signature,
                                                        const Specs& specs) const {
  SizeBinder binder(emitter, width, sizes, earlier);
  if (specs) binder.declare(*specs, signature.first_positions());
  std::vector<op::Size> bound;
  bound.reserve(sizes.size());
  for (size_t position = 0; position < sizes.size(); ++position) bound.push_back(binder.bind(position));
  return bound;
}

bool SavedPhases::SizePattern::fits(const Query& query) const {
  SizeEmitter emitter;
  const std::vector<op::Size> bound = symbols(emitter, query.signature, nullptr);
  return !ShapeProgram(emitter, bound).first_breach(query.sizes);
}

Phase* SavedPhases::find(const Query& query) {
  const auto entry = std::ranges::find_if(entries_, [&](const Entry& saved) {
    return saved.phase.signature() == query.signature && saved.phase.serves(query.sizes);
  });
  if (entry == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, entry);
  return entry->phase.is_stale() ? nullptr : &entry->phase;
}

void SavedPhases::describe(const Query& query, Miss& miss) const {
  const auto latest =
      std::ranges::find_if(entries_, [&](const Entry& saved) { return saved.phase.signature() == query.signature; });
  if (latest != entries_.end()) {
    latest->phase.describe_miss(miss, query.sizes);
  } else if (!entries_.empty()) {
    query.signature.describe_change(miss, entries_.front().phase.signature());
  }
}

const SavedPhases::Entry* SavedPhases::widest_for(const CallSignature& signature) const {
  const Entry* widest = nullptr;
  for (const Entry& entry : entries_) {
    if (entry.phase.signature() != signature) continue;
    if (!widest || entry.pattern.width > widest->pattern.width) widest = &entry;
  }
  return widest;
}

SavedPhases::SizePattern SavedPhases::pattern_for(const Query& query, bool is_declared) const {
  const Entry* widest = widest_for(query.signature);
  if (!widest) return {next_width(Width::fixed, {}, is_declared), query.sizes, {}};
  // The miss then has another cause than the sizes, such as a mode.
  if (widest->pattern.fits(query)) return widest->pattern;
  return {next_width(Width::fixed, widest->pattern.width, is_declared), query.sizes, widest->pattern.sizes};
}

/// Once something that the function captures has changed, its integers are taken as unknown, if it can do without.
Phase SavedPhases::trace(const Query& query, const Phase::SizeMaker& make_sizes) const {
  try {
    return {query.function, query.arguments, query.signature, make_sizes, integers_vary_};
  } catch (const Error&) {
    if (!integers_vary_) throw;
  }
  return {query.function, query.arguments, query.signature, make_sizes, false};
}

Phase& SavedPhases::add(const Query& query, const Specs& specs, Miss& miss) {
  const Entry* widest = widest_for(query.signature);
  SizePattern pattern = pattern_for(query, specs != nullptr);
  miss.outcome = widest && widest->pattern.width < pattern.width ? Outcome::rebuilt : Outcome::recorded;

  // If `find` has met a stale phase, it has left it at the front.
  if (widest && entries_.front().phase.is_stale()) {
    integers_vary_ = true;
    remove(entries_.begin());
  }

  Phase phase = trace(query, [&](SizeEmitter& emitter) { return pattern.symbols(emitter, query.signature, specs); });
  if (!phase.serves(query.sizes)) {
    // The ops need sizes to be equal that are not. Traced on numbers, the op in question says so itself.
    phase = trace(query, [&](SizeEmitter&) { return std::vector<op::Size>(query.sizes.begin(), query.sizes.end()); });
  }

  // The new phase does the work of the narrower ones, unless it is tied to its sizes.
  for (auto entry = entries_.begin(); entry != entries_.end() && !phase.is_tied();) {
    const bool is_narrower = entry->phase.signature() == query.signature && entry->pattern.width < pattern.width;
    entry = is_narrower ? remove(entry) : std::next(entry);
  }
  return entries_.emplace_front(Entry{std::move(pattern), std::move(phase)}).phase;
}

bool SavedPhases::is_too_large(const Query& query) {
  return too_large_.is_too_large(query.signature.hash({})) ||
         too_large_.is_too_large(query.signature.hash(query.sizes));
}

bool SavedPhases::fit_into(size_t budget, const Query& query, CellStats& counts) {
  Entry& used = entries_.front();
  bytes_ -= used.counted_bytes;
  used.counted_bytes = used.phase.bytes();
  bytes_ += used.counted_bytes;
  if (used.counted_bytes > budget) {
    // Other sizes would give a graph of the same nodes, unless the phase is known to depend on them.
    too_large_.note_too_large(query.signature.hash(used.phase.is_tied() ? Extents(query.sizes) : Extents()));
    remove(entries_.begin());
    return false;
  }
  for (; bytes_ > budget || entries_.size() > most_phases; ++counts.evictions) remove(std::prev(entries_.end()));
  return true;
}

std::list<SavedPhases::Entry>::iterator SavedPhases::remove(std::list<Entry>::iterator entry) {
  bytes_ -= entry->counted_bytes;
  return entries_.erase(entry);
}

}  // namespace topcell
