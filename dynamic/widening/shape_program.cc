#include "dynamic/widening/shape_program.h"

namespace topcell {
namespace {

using detail::SizeOp;

/// How many of an expression's operands are expressions.
int arity(SizeOp op) {
  if (op == SizeOp::select) return 3;
  if (op == SizeOp::linear) return 1;
  return op > SizeOp::select ? 2 : 0;  // the binary ops come after `select`
}

}  // namespace

ShapeProgram::ShapeProgram(const SizeEmitter& emitter, std::span<const op::Size> sizes) {
  constexpr int64_t unused = -1;
  // The expressions that are needed are first marked with a 0, and then numbered.
  std::vector<int64_t> register_of(emitter.count(), unused);
  for (const op::Size size : sizes) {
    if (size.emitter()) register_of[size.raw()] = 0;
  }
  for (int64_t number = emitter.count(); number-- > 0;) {
    const auto& [op, operands] = emitter.expression(number);
    // A leaf's bounds may have folded a condition, so they are checked even if nothing else reads it.
    if (op == SizeOp::leaf && operands[0] >= 0) register_of[number] = 0;
    for (int i = 0; i < arity(op) && register_of[number] != unused; ++i) register_of[operands[i]] = 0;
  }
  for (int64_t number = 0; number < emitter.count(); ++number) {
    if (register_of[number] == unused) continue;
    Instruction instruction = emitter.expression(number);
    for (int i = 0; i < arity(instruction.op); ++i) instruction.operands[i] = register_of[instruction.operands[i]];
    if (instruction.op == SizeOp::leaf) {
      instruction.operands = {instruction.operands[0], emitter.range_of(number).min, emitter.range_of(number).max};
    }
    register_of[number] = std::ssize(instructions_);
    instructions_.push_back(instruction);
  }
  expected_.reserve(sizes.size());
  for (const op::Size size : sizes) {
    expected_.push_back(size.emitter() ? SizeOrSymbol::of_symbol(register_of[size.raw()])
                                       : SizeOrSymbol::of_size(size.raw()));
  }
}

std::optional<size_t> ShapeProgram::run(std::span<const int64_t> sizes, std::span<int64_t> registers) const {
  for (size_t i = 0; i < instructions_.size(); ++i) {
    const auto [a, b, c] = instructions_[i].operands;
    int64_t& result = registers[i];
    // A step that ran had no overflow and no failed broadcast; after one here, the comparison of sizes fails.
    switch (instructions_[i].op) {
      case SizeOp::constant: result = a; break;
      case SizeOp::leaf:
        result = sizes[a];
        if (result < b || result > c) return a;
        break;
      case SizeOp::linear: result = static_cast<int64_t>(uint64_t(registers[a]) * uint64_t(b) + uint64_t(c)); break;
      case SizeOp::select: result = registers[a] ? registers[b] : registers[c]; break;
      default: evaluate(instructions_[i].op, registers[a], registers[b], result);
    }
  }
  return std::nullopt;
}

int64_t ShapeProgram::value_of(op::Size symbol, std::span<const int64_t> sizes) {
  const ShapeProgram program(*symbol.emitter(), {&symbol, 1});
  detail::PoolVector<int64_t> registers(program.length());
  program.run(sizes, registers);
  return registers[program.expected_[0].symbol()];
}

std::optional<size_t> ShapeProgram::first_breach(std::span<const int64_t> sizes) const {
  if (sizes.size() != expected_.size()) return 0;
  detail::PoolVector<int64_t> registers(length());
  if (const auto out_of_bounds = run(sizes, registers)) return out_of_bounds;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const SizeOrSymbol expected = expected_[i];
    if (sizes[i] != (expected.is_symbol() ? registers[expected.symbol()] : expected.size())) return i;
  }
  return std::nullopt;
}

}  // namespace topcell
