#include <topcell/creation.h>

#include <map>

#include "runtime/func_graph/calls.h"
#include "runtime/func_graph/lexer.h"
#include "runtime/func_graph/literals.h"
#include "runtime/io/limits.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace ir {
namespace {

/// Version 1 has attention's last arguments in an order of its own. With their names, they mean the same in any
/// version.
void name_as_in_version_1(std::string_view op, std::vector<FuncGraph::Argument>& arguments) {
  if (op != "scaled_dot_product_attention") return;
  size_t position = 4;
  for (const char* name : {"is_causal", "scale", "dropout_p"}) {
    if (position >= arguments.size() || !arguments[position].name.empty()) return;
    arguments[position++].name = name;
  }
}

/// The grammar is in docs/graphs.md. It nests to a fixed depth, so no text can exhaust the stack.
class Parser {
 public:
  Parser(std::string_view text, std::string_view file) : lexer_(text), file_(file) {}

  std::vector<FuncGraph> parse() {
    locating([this] { return location_text(file_, blamed_.line, blamed_.column); }, [this] { parse_file(); });
    std::vector<FuncGraph> graphs;
    for (const Function* function : defined_) verify_calls(graphs.emplace_back(function->graph));
    return reached_from(graphs);
  }

 private:
  struct Function {
    FuncGraph graph;
    Token first_mention;
    bool is_defined = false;
    std::vector<std::pair<NodeId, Function*>> calls = {};
    size_t linked_calls = 0;
    size_t called_nodes = 0;
    bool is_being_linked = false;
  };

  /// Errors point at the token that was last taken, unless `blamed_` is set to an earlier one.
  Token take() {
    lexer_.read(blamed_);
    return blamed_;
  }

  [[noreturn]] void fail_expecting(std::string_view what) const {
    op::fail("expected {}, but found {}", what, blamed_.shown());
  }

  std::string take(Token::Kind kind, std::string_view what) {
    if (take().kind != kind) fail_expecting(what);
    return blamed_.text;
  }

  void expect(char mark) {
    if (!take().is(mark)) fail_expecting(cited({&mark, 1}));
  }

  bool skip(char mark) { return lexer_.peek() == mark && take().is(mark); }

  /// Items with commas between them, and perhaps after them, up to the closing mark.
  void parse_list(char closing, const std::function<void()>& item) {
    while (!skip(closing)) {
      item();
      if (take().is(closing)) return;
      if (!blamed_.is(',')) fail_expecting("',' or " + cited({&closing, 1}));
    }
  }

  int64_t integer_in(const Token& token) const {
    if (token.kind != Token::Kind::word) fail_expecting("an integer");
    const Scalar number = parse_number(token.text);
    if (number.dtype() != int64) fail_expecting("an integer");
    return number.as<int64_t>();
  }

  void parse_file() {
    if (lexer_.peek() == '\xff' || lexer_.peek() == '\xfe') op::fail("this is UTF-16 or UTF-32; save it as UTF-8");
    if (!take().is_word("topcell") || !take().is_word("graph")) fail_expecting("the line 'topcell graph 2'");
    version_ = integer_in(take());
    if (version_ != 1 && version_ != 2) {
      op::fail("this is version {} of the text form, and only versions 1 and 2 can be read", version_);
    }
    while (take().kind != Token::Kind::end || defined_.empty()) parse_function();
    for (const auto& [name, function] : functions_) {
      blamed_ = function.first_mention;
      if (!function.is_defined) op::fail("there is no function named {}", blamed_.shown());
    }
    for (Function* function : defined_) link(*function);
  }

  /// Gives each call its callee, depth first: a call is linked only once all the calls inside its callee are. So a
  /// cycle is found before it is built, and graphs never own each other.
  void link(Function& first) {
    for (std::vector<Function*> trail{&first}; !trail.empty();) {
      Function& caller = *trail.back();
      caller.is_being_linked = caller.linked_calls < caller.calls.size();
      if (!caller.is_being_linked) {
        trail.pop_back();
        continue;
      }
      const auto [id, callee] = caller.calls[caller.linked_calls];
      Node& call = caller.graph.body().at(id);
      blamed_ = {.text = {}, .line = call.line, .column = call.column};
      if (callee->is_being_linked) fail_for_cycle(caller.graph, callee->graph);
      if (callee->linked_calls < callee->calls.size()) {
        trail.push_back(callee);
        continue;
      }
      call.callee = callee->graph;
      callee->graph.body().is_called = true;
      ++caller.linked_calls;
      caller.called_nodes += callee->graph.nodes().size() + callee->called_nodes;
      if (caller.called_nodes > limits::called_nodes) {
        op::fail("the calls in @{} run more than {} nodes, which is the limit", name_text(caller.graph.name()),
                 limits::called_nodes);
      }
    }
  }

  Function& mention(const Token& name) {
    return functions_.try_emplace(name.text, Function{FuncGraph(name.text), name}).first->second;
  }

  void parse_function() {
    if (!blamed_.is_word("func")) fail_expecting("'func'");
    take(Token::Kind::function, "a function's name, such as @main");
    Function& function = mention(blamed_);
    if (function.is_defined) op::fail("{} is defined twice", blamed_.shown());
    function.is_defined = true;
    graph_ = defined_.emplace_back(&function)->graph;
    graph_.body().file = file_;
    locals_.clear();
    expect('(');
    parse_list(')', [this] {
      take(Token::Kind::local, "a parameter, such as %x");
      const Token name = blamed_;
      std::optional<Spec> type = parse_annotation();
      blamed_ = name;
      locals_[name.text] = located(graph_.parameter(name.text, std::move(type)), name);
    });
    expect('{');
    while (!take().is_word("return")) parse_statement();
    graph_.set_output(parse_operand(take()));
    expect('}');
  }

  NodeId located(NodeId id, const Token& token) {
    graph_.body().at(id).line = token.line;
    graph_.body().at(id).column = token.column;
    return id;
  }

  std::optional<Spec> parse_annotation() {
    if (!skip(':')) return {};
    return parse_type(take(Token::Kind::word, "a type, such as float32[n, 3]"));
  }

  Spec parse_type(const std::string& dtype_name) {
    const DType dtype = dtype_named(dtype_name);
    std::vector<Spec::Dim> dims;
    expect('[');
    parse_list(']', [&] {
      const Token dim = take();
      if (dims.size() == max_rank) op::fail("a tensor has at most {} dimensions", max_rank);
      const bool is_word = dim.kind == Token::Kind::word;
      // A word that starts below 'A', with a digit, a sign or a point, is a size.
      const bool is_symbol = is_word ? dim.text[0] >= 'A' : dim.kind == Token::Kind::text && !dim.text.empty();
      if (dim.is('?')) {
        dims.emplace_back(unknown);
      } else if (is_symbol) {
        dims.emplace_back(Symbol(dim.text));
      } else {
        if (is_word) dims.emplace_back(integer_in(dim));
        if (!is_word || dims.back().size < 0) fail_expecting("a size, a symbol or '?'");
      }
    });
    return {dtype, std::move(dims)};
  }

  void parse_statement() {
    const Token name = blamed_;
    if (name.kind != Token::Kind::local) fail_expecting("a definition, such as %y = relu(%x), or 'return'");
    if (locals_.contains(name.text)) op::fail("{} is defined twice", name.shown());
    std::optional<Spec> type = parse_annotation();
    expect('=');
    const Token first = take();
    const bool is_call = first.kind == Token::Kind::function ||
                         ((first.kind == Token::Kind::word || first.kind == Token::Kind::text) && lexer_.peek() == '(');
    NodeId id = is_call ? parse_call(first) : parse_operand(first);
    if (!is_call && (first.kind == Token::Kind::local || lexer_.peek() == '[')) {
      expect('[');
      id = located(graph_.item(id, integer_in(take())), first);
      expect(']');
    }
    graph_.body().names.insert(name.text);
    graph_.body().at(id).name = name.text;
    graph_.body().at(id).type = std::move(type);
    locals_[name.text] = id;
  }

  NodeId parse_call(const Token& callee) {
    std::vector<FuncGraph::Argument> arguments;
    expect('(');
    parse_list(')', [&] {
      const Token first = take();
      const bool is_name = (first.kind == Token::Kind::word || first.kind == Token::Kind::text) && skip('=');
      const Token given = is_name ? take() : first;
      const bool is_function = given.kind == Token::Kind::function && lexer_.peek() != '(';
      arguments.emplace_back(is_name ? first.text : "",
                             is_function ? add_to_be_linked({.kind = Kind::function}, given) : parse_operand(given));
    });
    blamed_ = callee;
    if (callee.kind != Token::Kind::function) {
      if (version_ == 1) name_as_in_version_1(callee.text, arguments);
      return located(graph_.call(callee.text, std::move(arguments)), callee);
    }
    return add_to_be_linked({.kind = Kind::call, .arguments = std::move(arguments)}, callee);
  }

  NodeId add_to_be_linked(Node node, const Token& callee) {
    const NodeId id = graph_.body().add(std::move(node));
    defined_.back()->calls.emplace_back(id, &mention(callee));
    return located(id, callee);
  }

  NodeId parse_operand(const Token& first) {
    if (!first.is('(')) return parse_atom(first);
    std::vector<NodeId> items;
    parse_list(')', [&] { items.push_back(parse_atom(take())); });
    return located(graph_.tuple(items), first);
  }

  NodeId parse_atom(const Token& first) {
    if (first.kind != Token::Kind::local) return located(graph_.value(parse_value(first)), first);
    const auto found = locals_.find(first.text);
    if (found == locals_.end()) op::fail("{} is not defined before this use", first.shown());
    return found->second;
  }

  FuncGraph::Value parse_value(const Token& first) {
    if (first.kind == Token::Kind::text) return first.text;
    if (first.is('[')) {
      Ints list;
      parse_list(']', [&] { list.push_back(integer_in(take())); });
      return list;
    }
    if (first.kind != Token::Kind::word) fail_expecting("a %name or a value");
    if (lexer_.peek() == '(') op::fail("a call cannot be an argument; give its result a name first");
    if (first.text == "opaque") return opaque(nullptr);
    if (lexer_.peek() == '[') return parse_tensor(first);
    return parse_number(first.text);
  }

  Tensor parse_tensor(const Token& first) {
    const auto [dtype, shape] = parse_type(first.text).abstract();
    std::string bytes;
    expect('{');
    parse_list('}', [&, dtype = dtype] { parse_element(take(Token::Kind::word, "an element"), dtype, bytes); });
    blamed_ = first;
    if (std::ranges::count(shape, unknown) != 0) op::fail("the sizes of a tensor value must be numbers");
    if (std::ssize(bytes) % item_size(dtype) != 0)
      op::fail("each complex element is two numbers, but one is left over");
    return from_memory(bytes.data(), std::ssize(bytes) / item_size(dtype), dtype, shape);
  }

  Lexer lexer_;
  std::string file_;
  int64_t version_ = 0;
  Token blamed_;
  std::map<std::string, Function> functions_;
  std::vector<Function*> defined_;
  FuncGraph graph_;
  std::map<std::string, NodeId> locals_;
};

}  // namespace
}  // namespace ir

std::vector<FuncGraph> parse_graphs(std::string_view text, std::string_view file) {
  return ir::Parser(text, file).parse();
}

}  // namespace topcell
